"""``--nonmem``, with a script that stands in for ``nmfe``."""

import sys

import pytest

import pkvpc
from pkvpc.errors import ToolError
from tests import made_run

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a POSIX script")


@pytest.fixture
def model(tmp_path):
    (tmp_path / "made").mkdir()
    return made_run.make_run(tmp_path / "made")


def stand_in(folder, code):
    path = folder / "my nmfe"
    path.write_text(f"#!{sys.executable}\nimport os, shutil, sys\n{code}\n")
    path.chmod(0o755)
    return path


def test_nonmem_runs_beside_a_copy_of_the_data_and_its_results_are_kept(model, tmp_path):
    program = stand_in(
        tmp_path,
        "assert sys.argv[1:] == ['run1.mod', 'run1.lst']\n"
        "assert sorted(os.listdir()) == ['data.csv', 'run1.mod']\n"
        f"shutil.copytree({str(model.parent)!r}, '.', dirs_exist_ok=True)\n"
        "open('FDATA', 'w').close()",
    )
    run = pkvpc.fit(model, tmp_path / "run", nonmem=program)
    assert (run.made_by, run.mismatches, len(run.tables.usable)) == ("NONMEM", (), 2)
    assert run.thetas == [1.2, 40.0, 0.75]
    assert not (tmp_path / "run" / "FDATA").exists()


def test_a_run_that_writes_no_listing_is_an_error_with_its_last_words(model, tmp_path):
    program = stand_in(tmp_path, "print('License has expired'); sys.exit(4)")
    with pytest.raises(ToolError, match=r"status 4.*License has expired"):
        pkvpc.fit(model, tmp_path / "run", nonmem=program)
    assert not (tmp_path / "run").exists()


def test_a_model_that_nm_tran_rejects_leaves_the_earlier_run_whole(model, tmp_path):
    works = f"shutil.copytree({str(model.parent)!r}, '.', dirs_exist_ok=True)"
    listing = pkvpc.fit(model, tmp_path / "run", nonmem=stand_in(tmp_path, works)).files.listing
    earlier = listing.read_bytes()
    fails = (
        "print(said := 'AN ERROR WAS FOUND IN THE CONTROL STATEMENTS.')\n"
        "open('run1.lst', 'w').write(open('run1.mod').read() + 'NM-TRAN MESSAGES\\n' + said)\n"
        "sys.exit(107)"
    )
    with pytest.raises(ToolError, match=r"status 107.*AN ERROR WAS FOUND"):
        pkvpc.fit(model, tmp_path / "run", nonmem=stand_in(tmp_path, fails))
    assert listing.read_bytes() == earlier


def test_a_path_that_is_no_program_is_refused(model, tmp_path):
    with pytest.raises(ToolError, match="not a program"):
        pkvpc.fit(model, tmp_path / "run", nonmem=tmp_path / "absent")

"""Whole packages. The default tests typeset nothing, and only one starts a kernel."""

import hashlib
import json
import re
import shutil

import pytest

import pkvpc
from pkvpc.cli import main
from pkvpc.errors import InputError, SettingsError
from pkvpc.rendering import render
from pkvpc.rendering.template import read_template
from pkvpc.resources import TEMPLATES
from pkvpc.submission import pages, results
from pkvpc.submission.contents import CONTENTS
from tests.made_run import CONTROL, make_run
from tests.manual_files import write_files
from tests.shared import CORPUS, needs_shared
from tests.submission.readers import assert_pandas_reads, assert_r_reads, needs_r

TEMPLATE = """```{python}
#| tags: [parameters]
run = None
config = None
settings = {}
```

```{python}
import pkvpc
from pkvpc.blocks import Table
from pkvpc.rendering.document import Document

records = pkvpc.load(run, config=config, settings=settings).dataset.records
doc = Document()
doc.show(Table("means", records[["WT", "DV"]].mean().to_frame().T, "Means."))
doc.close()
```
"""
SMALL = {"simulation.replicates": 50, "individuals": "none", "dosing.draws": 40}


def untypeset(template, *, parameters, output, **_):
    """Stand in for Quarto: write the blocks of the document as text."""
    facts = pages.read_facts(parameters["facts"])
    shown = re.findall(r"pages\.(\w+)\(package\)", str(read_template(template).cells))
    blocks = [block for name in shown for block in getattr(pages, name)(facts)]
    cells = [block.cells.to_csv() for block in blocks if hasattr(block, "cells")]
    output.write_text("\n".join([*map(str, blocks), *cells]), encoding="utf-8")
    return (output,)


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def without_kernel(template, subject, **_):
    """Stand in for the kernel: compute the table of `TEMPLATE` here."""
    records = pkvpc.load(subject.parameters["run"]).dataset.records
    means = records[["WT", "DV"]].mean().to_csv().encode()
    return results.ReportNumbers({"results.json": b"{}", "tables/means.csv": means}, [])


def make_package(top):
    """Package a run in which much is private, and delete the originals."""
    (folder := top / "home/jdoe/pk").mkdir(parents=True)
    control = CONTROL.replace("$DATA data.csv", f";; x1. Author: J. Doe\n$DATA {folder}/data.csv")
    run = make_run(folder, control=control)
    (data := folder / "data.csv").write_text(f"# Made by jdoe\n{data.read_text()}")
    (folder / "own.qmd").write_text(TEMPLATE.replace("run = None", "run = None\nsource = None"))
    (folder / "Build.Data.R").write_text(f'read.csv("{folder}/source.csv") # jdoe\n')
    (folder / "Spec.XLSX").write_bytes(b"PK\3\4\0\0")
    before = contents_of(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(render, "render", untypeset)
        study = pkvpc.package(
            run,
            top / "out",
            template=folder / "own.qmd",
            settings={"source": f"{folder}/source.csv"},
            include=[folder / "Build.Data.R", folder / "Spec.XLSX"],
        )
    assert contents_of(folder) == before
    shutil.rmtree(top / "home")
    return study


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(results, "compute", without_kernel)
        return make_package(tmp_path_factory.mktemp("made"))


@pytest.fixture
def study(made, tmp_path):
    return shutil.copytree(made, tmp_path / "m5/datasets/renamed")


def change(study, name, old, new, *, with_checksum=False):
    content = (study / name).read_bytes()
    assert old in content
    (study / name).write_bytes(changed := content.replace(old, new, 1))
    if with_checksum:
        old, new = (hashlib.sha256(each).hexdigest().encode() for each in (content, changed))
        (study / CONTENTS).write_bytes((study / CONTENTS).read_bytes().replace(old, new))


def faults(study):
    return pkvpc.check_package(study, run_template=True).faults


def test_names_are_plain_and_nothing_private_leaves(made):
    for path, content in contents_of(made).items():
        assert re.fullmatch(r"[a-z0-9-]+\.[a-z]+", path.name)
        assert not re.search(rb"jdoe|J\. Doe|/home/|Licen[sc]e Reg", content), path
    guide = (made / "analysis/programs/reviewers-guide.pdf").read_text(encoding="utf-8")
    assert "run1-mod.txt,3,User name,;; x1. Author: (removed)" in guide
    define = (made / "analysis/datasets/define.pdf").read_text(encoding="utf-8")
    assert "WT, AGE, SEX and BLQ. A final package needs a label" in define
    assert "9 records of 72 were excluded" in define
    assert "Names of persons or folders were removed from 1 line" in define


def test_a_binary_file_keeps_its_suffix(made):
    assert (made / "analysis/programs/spec.xlsx").read_bytes() == b"PK\3\4\0\0"


def test_it_passes_elsewhere_without_the_originals(tmp_path, capsys):
    guide = make_package(tmp_path) / "analysis/programs/reviewers-guide.pdf"
    assert "Table 1,Means.,Step 1,tbl-means.csv" in guide.read_text(encoding="utf-8")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["package", "--check", str(tmp_path / "out"), "--run-template"])
    assert "2 numbers computed again" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "place"), [("sdtab1", "run1/sdtab1"), ("sim.csv", "simulated/table")]
)
def test_given_simulations_are_packaged_once(name, place, tmp_path, monkeypatch):
    monkeypatch.setattr(render, "render", untypeset)
    monkeypatch.setattr(results, "compute", without_kernel)
    (tmp_path / "sim.csv").write_text("ID,DV\n1,2\n")
    study = pkvpc.package(make_run(tmp_path), tmp_path / "out", sim=tmp_path / name)
    contents = json.loads((study / CONTENTS).read_bytes())
    assert contents["reports"][0]["paths"] == {"sim": place}
    assert sum(place in each["places"] for each in contents["files"]) == 1


def test_a_table_that_is_named_after_a_user_is_refused(tmp_path):
    control = CONTROL.replace("patab1", "patab_kim") + "; from /home/kim/run0.mod\n"
    run = make_run(tmp_path, control=control)
    (tmp_path / "patab1").rename(tmp_path / "patab_kim")
    with pytest.raises(InputError, match="patab_kim: The file's name holds a user's name"):
        pkvpc.package(run, tmp_path / "out")


def test_its_own_template_is_not_run_unasked(study):
    with pytest.raises(SettingsError, match="Python code"):
        pkvpc.check_package(study)


def test_a_changed_missing_or_added_file_fails(study):
    change(study, "analysis/datasets/data.csv", b",50,", b",51,")
    (study / "analysis/programs/run1-ext.txt").unlink()
    (study / "misc/note.txt").touch()
    assert faults(study) == (
        "analysis/programs/run1-ext.txt is missing.",
        "analysis/datasets/data.csv was changed: its checksum differs.",
        "misc/note.txt is not in the list of contents.",
    )


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("data.csv", "WT differs from data.csv in record 1"),
        ("data-input.txt", "means.csv has"),
    ],
)
def test_a_changed_value_fails_even_with_a_new_checksum(study, name, fault, monkeypatch):
    monkeypatch.setattr(results, "compute", without_kernel)
    change(study, f"analysis/datasets/{name}", b",50,", b",51,", with_checksum=True)
    assert fault in faults(study)[0]


def test_unpacked_runs_find_their_files(study, tmp_path):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["package", "--unpack", str(study), "-o", str(tmp_path / "work")])
    run = pkvpc.load(tmp_path / "work/run1")
    assert (run.mismatches, len(run.records), len(run.tables.usable)) == ((), 63, 2)


def test_contents_cannot_lead_out_of_the_folder(study):
    change(study, CONTENTS, b'"run1/run1.ext"', b'"../run1.ext"')
    with pytest.raises(InputError, match="no path within the folder"):
        faults(study)


def test_a_stale_table_or_a_final_package_without_labels_is_refused(tmp_path):
    run, output = make_run(tmp_path), tmp_path / "out"
    with pytest.raises(SettingsError, match="no label: WT, AGE, SEX and BLQ in data"):
        pkvpc.package(run, output, settings={"status": "final"})
    table = tmp_path / "sdtab1"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match=r"do not belong together\. sdtab1"):
        pkvpc.package(run, output)
    assert not output.exists()


def test_numbers_are_compared_also_within_text_but_not_within_file_names():
    def differences(old, new):
        files = ({"results.json": json.dumps(each).encode()} for each in (old, new))
        return results.differences(*files)[1]

    assert not differences({"a": [1.0, "from pk2.csv"]}, {"a": [1 + 1e-9, "from 7-input.txt"]})
    assert differences(["1.5 (1.2 to 1.9)."], ["1.5 (1.2 to 1.8)."])
    assert differences(["AUC over 0-24 h"], ["AUC over 0-12 h"])
    assert differences({"a": 1.0}, {"a": 1.00001}) == ["results.json has 1.00001 for 1 in a."]
    assert differences({"a": 1.0}, {"a": None})


def assert_whole(study, tmp_path):
    """The package passes elsewhere, pandas and R read it, and it fails once a value is changed."""
    moved = shutil.move(study, tmp_path / "elsewhere")
    assert pkvpc.check_package(moved).faults == ()
    transports = sorted(moved.rglob("*.xpt"))
    for path in transports:
        assert_pandas_reads(path)
    if shutil.which("Rscript"):
        assert_r_reads(transports)
    largest = max(transports, key=lambda path: path.stat().st_size)
    change(moved, largest.with_suffix(".csv"), b",0,", b",9,", with_checksum=True)
    assert "differs from" in faults(moved)[0]
    return transports


@pytest.mark.sweep
@needs_r
def test_r_reads_the_transport_file(made):
    assert_r_reads(made.rglob("*.xpt"))


@pytest.mark.sweep
@needs_shared
@pytest.mark.parametrize(
    "runs",
    [
        "ddmore/245/Executable_run111.mod",  # dates, clock times and comments
        "ddmore/298/Executable_sultiame_nonlinear_PK.mod",  # dates with the day first
        "ddmore/301/Executable_merop_PK_run3.mod",  # a long name
        "NMdata/tests/testthat/testData/nonmem/xgxr035.mod",  # texts, and names alike but for case
        "metrumrg/inst/example/project/nonmem/1005/1005.ctl",  # records marked with C
        "mifuns/test/nm6/out/2/2.ctl",  # NMQual's log
        "pharmpy/src/pharmpy/internals/example_models/pheno_linear.mod",  # long names alike
        "userzetsu/test_nonmem/test_model.mod",  # PsN's vpc
        "PMXForest/inst/extdata/tte/tte_weibull.mod",  # PsN's bootstrap
        "2complag/A4401.mod 2complag/A4404.mod",  # two data sets
    ],
)
def test_runs_of_the_corpus(runs, tmp_path):
    paths = [CORPUS / run for run in runs.split()]
    study = pkvpc.package(paths, tmp_path / "out", settings=SMALL)
    assert len(assert_whole(study, tmp_path)) == len(paths)


@pytest.mark.sweep
@needs_shared
def test_given_simulations_are_packaged_with_the_version_of_psn(tmp_path, monkeypatch):
    monkeypatch.setattr(render, "render", untypeset)
    folder = CORPUS / "userzetsu/test_nonmem"
    options = {"sim": folder / "vpc_test_model", "settings": SMALL, "jobs": 1}
    study = pkvpc.package(folder / "test_model.mod", tmp_path / "out", **options)
    guide = (study / "analysis/programs/reviewers-guide.pdf").read_text(encoding="utf-8")
    assert "PsN,5.5.0" in guide
    assert "Steps 1 and 2,fig-vpc-tad.csv" in guide
    assert not any(b"jeff" in content for content in contents_of(study).values())
    assert_whole(study, tmp_path)


@pytest.mark.sweep
def test_an_analysis_with_responses_and_a_population_file(tmp_path):
    (project := tmp_path / "project").mkdir()
    write_files(project)
    (project / "adults.csv").write_text("ID;WT;CRCL\n1;60,5;80\n2;90;110\n3;75;95\n")
    (project / "doses.yml").write_text(
        "run: models/run12.mod\npopulation: {file: adults.csv}\nsubjects: 20\ndraws: 5\n"
        "regimens:\n  Daily: {amount: 100, every: 24, doses: 3}\n"
    )
    (project / "report.yml").write_text(
        "analysis:\n  simulations: [doses.yml]\n"
        "  exposure_response: {safety: {responses: responses.csv, response: AE}}\n"
    )
    runs = [project / "models" / f"{name}.mod" for name in ("run2", "run12")]
    options = {"config": project / "report.yml", "settings": SMALL, "jobs": 1}
    study = pkvpc.package(runs, tmp_path / "out", template=TEMPLATES / "analysis.qmd", **options)
    shutil.rmtree(project)
    assert [path.stem for path in assert_whole(study, tmp_path)] == ["adults", "data", "response"]

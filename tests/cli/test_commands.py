import io
import json

import pytest

from pkvpc.cli import main
from pkvpc.rendering.quarto import ensure_quarto
from tests.made_run import CONTROL, data, make_run


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code, *capsys.readouterr()


def test_summary_as_json_is_on_nonmems_scale(tmp_path, capsys):
    status, out, _ = run(capsys, "summary", make_run(tmp_path, ofv=512.3), "--json")
    found = json.loads(out)
    assert (status, found["ofv"], found["n_subjects"], found["flags"]) == (0, 512.3, 11, [])
    expected = {"name": "THETA1", "label": "CL", "estimate": 1.2, "se": 0.1, "fixed": False}
    assert found["parameters"][0] == expected


def test_summary_in_the_terminal_passes_on_no_escape_sequences(tmp_path, capsys):
    path = make_run(tmp_path, control=CONTROL.replace("; V (L)", "; V\x1b]0 (L)"))
    status, out, _ = run(capsys, "summary", path)
    assert (status, "2.73 to 4.04" in out, "\x1b" in out) == (0, True, False)


def test_output_to_a_file_is_utf_8_whatever_the_code_page(tmp_path, monkeypatch):
    path = make_run(tmp_path)
    path.write_text(CONTROL.replace("; V (L)", "; Vβ (L)"), encoding="utf-8")
    monkeypatch.setattr("sys.stdout", file := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit):
        main(["summary", str(path)])
    file.flush()
    assert "Vβ".encode() in file.buffer.getvalue()


def test_summary_goes_on_past_a_run_that_it_cannot_use(tmp_path, capsys):
    status, out, err = run(capsys, "summary", tmp_path / "absent", make_run(tmp_path), "--json")
    assert (status, len(out.splitlines()), len(err.splitlines())) == (1, 1, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty"], "no NONMEM run here"),
        (["."], "2 runs here: a/run1.mod and b/run1.mod"),
        (["blank.mod"], "is empty"),
        (["a", "-P", "vpc.bin=0,4"], "Did you mean `bins`"),
        (["a", "-c", "absent.yml"], "absent.yml: The file cannot be read"),
        (["a", "-t", "evaluaton"], "Did you mean `evaluation`"),
        (["a", "-t", "mine.qmd"], "no such template"),
        (["a", "--to", "htm"], "Did you mean `html`"),
    ],
)
def test_unusable_input_gets_one_message(tmp_path, capsys, monkeypatch, arguments, message):
    ensure_quarto()  # which says so, if it has to install
    capsys.readouterr()
    monkeypatch.chdir(tmp_path)
    make_run(tmp_path / "a"), make_run(tmp_path / "b"), (tmp_path / "empty").mkdir()
    if "blank.mod" in arguments:
        (tmp_path / "blank.mod").touch()
    status, out, err = run(capsys, "report", *arguments)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert message in err
    assert not list(tmp_path.glob("*-evaluation"))


@pytest.mark.parametrize("arguments", [["report"], ["report", "a", "-P", "title"], ["summary"]])
def test_wrong_usage_exits_with_2(capsys, arguments):
    assert run(capsys, *arguments)[0] == 2


def test_version(capsys):
    assert run(capsys, "--version")[1].startswith("pkvpc 0.")


def write_models(folder, *names):
    folder.mkdir()
    columns = ["ID", "TIME", "AMT", "DV", "MDV", "WT", "AGE", "SEX", "BLQ"]
    data()[columns].to_csv(folder / "data.csv", index=False)
    for name in names:
        (folder / f"{name}.mod").write_text(CONTROL)


def test_each_fit_goes_where_the_other_commands_look_for_it(tmp_path, capsys):
    write_models(models := tmp_path / "models", "run1", "run3")
    (models / "run2.mod").write_text(CONTROL.replace("$PK", "$PK\nCL = ("))
    status, out, err = run(capsys, "fit", models / "run*.mod", "--no-covariance", "-j", 1)
    assert (status, out.count("Run run"), "run2.mod" in err) == (1, 2, True)
    status, out, _ = run(capsys, "summary", models / "run3.mod", "--json")
    assert (json.loads(out)["status"], json.loads(out)["n_subjects"]) == ("finished", 11)


def test_several_fits_get_a_folder_each_within_the_output(tmp_path, capsys):
    write_models(models := tmp_path / "models", "a", "b")
    options = ("-o", tmp_path / "runs", "--no-covariance", "-j", 1)
    assert run(capsys, "fit", models / "a.mod", models / "b.mod", *options)[0] == 0
    assert sorted(path.parent.name for path in tmp_path.glob("runs/*/*.lst")) == ["a", "b"]
    assert run(capsys, "init", tmp_path)[1].count("\n") < 10
    assert 'runs = ["runs/*/*.mod"]' in (tmp_path / "analysis.qmd").read_text(encoding="utf-8")


def test_a_fit_gives_no_model_a_second_listing_by_default(tmp_path, capsys):
    status, _, err = run(capsys, "fit", path := make_run(tmp_path))
    assert (status, "already has output" in err, path.with_suffix("").exists()) == (1, True, False)


def test_a_second_fit_reads_the_data_set_and_not_the_first_fits_copy(tmp_path, capsys):
    write_models(models := tmp_path / "models", "run1")
    fit = ("fit", models / "run1.mod", "--no-covariance", "-j", 1)
    assert "Subjects         11" in run(capsys, *fit)[1]
    lines = (models / "data.csv").read_text().splitlines()
    (models / "data.csv").write_text("\n".join(x for x in lines if not x.startswith("1,")))
    assert "Subjects         10" in run(capsys, *fit)[1]

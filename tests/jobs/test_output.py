import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pkvpc.errors import ToolError
from pkvpc.jobs.output import check_folder, publish_folder, write_file


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def publish(tmp_path_factory, out):
    def publish(texts):
        source = tmp_path_factory.mktemp("source")
        for name, text in texts.items():
            write_file(source / name, text.encode())
        publish_folder(out, {name: source / name for name in texts})

    return publish


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and ".pkvpc" not in path.parts]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_file_is_replaced_and_no_draft_is_left(out):
    write_file(out / "a.csv", b"old")
    write_file(out / "a.csv", b"new")
    assert contents(out) == {"a.csv": "new"}


def test_a_file_that_cannot_be_written_is_a_message(out):
    (out / "a.csv").mkdir(parents=True)
    with pytest.raises(ToolError, match="cannot write here"):
        write_file(out / "a.csv", b"new")
    assert contents(out) == {}


def test_publishing_again_removes_stale_files_and_keeps_the_users(out, publish):
    publish({"r.html": "1", "figures/old.png": "1", "tables/old.csv": "1"})
    (out / "figures/mine.png").write_text("mine")
    publish({"r.html": "2", "figures/new.png": "2"})
    assert contents(out) == {"r.html": "2", "figures/new.png": "2", "figures/mine.png": "mine"}
    assert not (out / "tables").exists()


@pytest.mark.parametrize("other", ["run2.lst", "run1.html"])
def test_a_fitted_run_gives_way_only_to_a_run_of_its_name(out, publish, other):
    publish({"run1.lst": "1", "sdtab": "1"})
    with pytest.raises(ToolError, match="other output of pkvpc, the run run1"):
        publish({other: "2"})
    assert contents(out) == {"run1.lst": "1", "sdtab": "1"}
    publish({"run1.lst": "2"})
    assert contents(out) == {"run1.lst": "2"}


@pytest.mark.parametrize("again", ["r.docx", "r.html"])
def test_a_reviewed_file_is_neither_replaced_nor_removed(out, publish, again):
    publish({"r.docx": "1"})
    (out / "r.docx").write_text("reviewed")
    with pytest.raises(ToolError, match=r"r\.docx.*changed after"):
        check_folder(out, [again])
    with pytest.raises(ToolError, match="changed after"):
        publish({again: "2"})
    assert contents(out) == {"r.docx": "reviewed"}
    (out / "r.docx").rename(out / "reviewed.docx")
    publish({again: "2"})
    assert contents(out) == {"reviewed.docx": "reviewed", again: "2"}


@pytest.mark.parametrize("manifest", [b"", b"\xff\x00", b"[]", b'{"version": 1, "files": [1]}'])
def test_without_a_sound_manifest_every_file_is_the_users(out, publish, manifest):
    publish({"r.html": "1"})
    (out / ".pkvpc/manifest.json").write_bytes(manifest)
    with pytest.raises(ToolError, match="no record of writing"):
        check_folder(out, ["r.html"])


def test_a_manifest_of_another_version_is_refused(out):
    write_file(out / ".pkvpc/manifest.json", b'{"version": 2}')
    with pytest.raises(ToolError, match="Another version"):
        check_folder(out, [])


def test_a_manifest_has_no_say_outside_its_folder(tmp_path, out, publish):
    (tmp_path / "data.csv").write_text("data")
    entry = {"name": "../data.csv", "sha256": hashlib.sha256(b"data").hexdigest()}
    write_file(out / ".pkvpc/manifest.json", json.dumps({"version": 1, "files": [entry]}).encode())
    publish({"r.html": "1"})
    assert (tmp_path / "data.csv").read_text() == "data"


def test_checking_makes_no_folder_and_refuses_a_file_in_its_place(out):
    check_folder(out, ["r.html"])
    assert not out.exists()
    out.write_text("a file")
    with pytest.raises(ToolError, match="not a folder"):
        check_folder(out / "below", ["r.html"])


@pytest.mark.parametrize("failing", ["staging/old/b", "out/b"])
def test_a_failure_half_way_leaves_the_earlier_output_whole(out, publish, monkeypatch, failing):
    publish({"a": "1", "b": "1"})
    replace, failures = Path.replace, [PermissionError(13, "In use")]

    def fail_once(source, target):
        if target.as_posix().endswith(failing) and failures:
            raise failures.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", fail_once)
    with pytest.raises(ToolError, match="In use"):
        publish({"a": "2", "b": "2"})
    assert contents(out) == {"a": "1", "b": "1"}
    publish({"a": "3"})
    assert contents(out) == {"a": "3"}


def test_several_at_once_leave_one_whole_output(out, tmp_path):
    def publish(number):
        write_file(tmp_path / str(number), str(number).encode())
        publish_folder(out, dict.fromkeys(["a", "b", f"own{number}"], tmp_path / str(number)))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(publish, range(4)))
    last = (out / "a").read_text()
    assert contents(out) == {"a": last, "b": last, f"own{last}": last}

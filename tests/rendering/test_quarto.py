"""Finding and installing Quarto, with a stand-in for the program and for its channel."""

import io
import json
import os
import socket
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from pkvpc.errors import ToolError
from pkvpc.rendering import install
from pkvpc.rendering.quarto import ensure_quarto, find_quarto, run_quarto

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the stand-in is a shell script")
TOOLS = ("deno", "pandoc", "typst", "esbuild", "sass")
PARTS = (*(f"bin/{tool}" for tool in TOOLS), "share/quarto/version", "lib/deno_dom.so")


def script(version):
    return f'#!/bin/sh\n[ "$1" = --version ] && echo {version} && exit\necho $QUARTO_PYTHON; exit 3'


def program(folder, version):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "quarto").write_text(script(version))
    (folder / "quarto").chmod(0o755)
    return folder / "quarto"


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.delenv("PKVPC_QUARTO", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PKVPC_CACHE", str(tmp_path / "a cache é"))
    monkeypatch.setenv("PKVPC_CONDA_CHANNEL", (tmp_path / "channel").as_uri())


@pytest.fixture
def channel(tmp_path):
    folder = tmp_path / "channel" / "noarch"
    folder.mkdir(parents=True)
    record = {"name": "quarto", "version": install.VERSION, "build": "0", "build_number": 0}
    record |= {"subdir": "noarch", "noarch": "generic", "depends": []}
    files = dict.fromkeys(PARTS, '#!/bin/sh\nprintf "%s\\n" "$@"')
    files["bin/quarto"] = script(install.VERSION)
    paths = {"paths_version": 1, "paths": [{"_path": x, "path_type": "hardlink"} for x in files]}
    name = f"quarto-{install.VERSION}-0.tar.bz2"
    with tarfile.open(folder / name, "w:bz2") as package:
        for path, text in [
            ("info/index.json", json.dumps(record)),
            ("info/paths.json", json.dumps(paths)),
            *files.items(),
        ]:
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            package.addfile(member, io.BytesIO(text.encode()))
    (folder / "repodata.json").write_text(json.dumps({"packages": {name: record}}))


@pytest.mark.parametrize(
    ("version", "used"), [("1.9.1", True), ("1.10.3", True), ("1.8.27", False), ("2.0.0", False)]
)
def test_a_quarto_on_the_path_is_used_if_its_version_is_supported(tmp_path, version, used):
    program(tmp_path / "bin", version)
    assert (find_quarto() is not None) == used


def test_the_named_quarto_comes_first_and_runs_with_this_python(tmp_path, monkeypatch, capfd):
    program(tmp_path / "bin", "1.9.1")
    monkeypatch.setenv("PKVPC_QUARTO", str(program(tmp_path / "named", "1.9.2")))
    assert find_quarto().version == "1.9.2"
    assert run_quarto(["render"]) == 3
    assert capfd.readouterr().out.strip() == sys.executable


def test_an_unusable_named_quarto_is_not_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("PKVPC_QUARTO", str(tmp_path / "named" / "quarto"))
    with pytest.raises(ToolError, match="no Quarto program"):
        find_quarto()
    program(tmp_path / "named", "1.4.0")
    with pytest.raises(ToolError, match=r"names Quarto 1\.4\.0"):
        find_quarto()


def test_two_first_runs_at_once_replace_an_interrupted_installation(channel, capsys):
    program(install.prefix() / "bin", "0.0.0")
    assert find_quarto() is None
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: ensure_quarto(), range(2))
    assert first == second == find_quarto()
    assert install.VERSION in first.program.read_text()
    assert "Installing Quarto" in capsys.readouterr().err


def test_the_own_copy_starts_without_its_script_and_is_mended_if_a_part_goes(channel, capfd):
    ensure_quarto()
    (install.prefix() / "bin" / "deno").unlink()  # as a virus scanner may
    assert run_quarto(["render", "a & b.qmd"]) == 0
    arguments = capfd.readouterr().out.splitlines()
    assert arguments[-3:] == [str(install.prefix() / "bin" / "quarto.js"), "render", "a & b.qmd"]


def test_a_conda_environment_laid_out_as_on_windows_gets_its_variables(tmp_path, monkeypatch):
    library = tmp_path / "env" / "Library"
    monkeypatch.setenv("PKVPC_QUARTO", str(program(library / "bin", "1.9.1")))
    names = ["Library/bin/sass.exe", "bin/typst.exe", "Library/lib/deno_dom.dll"]
    for path in (library.parent / name for name in (*names, "conda-meta/quarto-1.9.1-0.json")):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    assert {*find_quarto().variables.values()} == {str(library.parent / name) for name in names}


def test_a_channel_that_never_answers_is_given_up(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        monkeypatch.setenv("PKVPC_CONDA_CHANNEL", f"http://127.0.0.1:{mute.getsockname()[1]}/c")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        code = "from pkvpc.rendering import install as i; i._INDEX_SECONDS = 0.3; i._main()"
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (1, b"the channel did not answer in time\n")


def test_without_a_channel_the_message_says_what_to_do():
    with pytest.raises(ToolError, match=r"could not be installed.*offline.*PKVPC_QUARTO"):
        ensure_quarto()
    assert find_quarto() is None


def test_a_cache_that_cannot_be_written_names_its_variable(tmp_path):
    (tmp_path / "a cache é").write_text("a file")
    with pytest.raises(ToolError, match="Set PKVPC_CACHE"):
        ensure_quarto()

"""Have Quarto's Pandoc read the analyst's Markdown, bibliographies and style, in one process."""

import json
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pkvpc.errors import InputError, ToolError
from pkvpc.jobs.scratch import scratch_folder
from pkvpc.rendering.quarto import ensure_quarto

MAX_SECONDS = 60


@dataclass(frozen=True)
class PandocInput:
    """The `text` of a `file`, in a `format`: ``markdown``, ``csl`` or one of Pandoc's readers."""

    file: Path
    text: str
    format: str


def read_all(inputs: Sequence[PandocInput]) -> list[Any]:
    """Parse each input: Markdown into Pandoc's tree, and a bibliography into CSL JSON."""
    if not inputs:
        return []
    with scratch_folder() as folder:
        listed = [{"text": each.text, "format": each.format} for each in inputs]
        content = json.dumps(listed, ensure_ascii=False).encode(errors="replace")
        (folder / "inputs.json").write_bytes(content)
        answers = _run(folder)
    results = []
    for number, each in enumerate(inputs):
        try:
            answer = json.loads(answers[number])
        except (IndexError, ValueError, RecursionError):
            raise InputError(
                f"Pandoc could not read this file within {MAX_SECONDS} seconds and 1 GB of memory.",
                remedy="Look for many brackets, quotation marks or `*` that are not closed.",
                file=each.file,
            ) from None
        if "error" in answer:
            raise _refusal(answer["error"], each.file)
        results.append(answer["content"])
    return results


def _run(folder: Path) -> list[bytes]:
    """Run the reader on ``inputs.json``, and return its answers up to where it was stopped."""
    quarto = ensure_quarto()
    pandoc = quarto.pandoc
    script = str(Path(__file__).with_suffix(".lua"))
    try:
        result = subprocess.run(
            [*pandoc, "lua", script, "inputs.json", "+RTS", "-M1g", "-RTS"],
            cwd=folder,
            env=quarto.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MAX_SECONDS,
        )
    except subprocess.TimeoutExpired as stopped:
        return (stopped.stdout or b"").splitlines()
    if result.returncode and not result.stdout and b"Heap exhausted" not in result.stderr:
        raise ToolError(
            f"Quarto's Pandoc failed: {result.stderr.decode(errors='replace').strip()[:500]}",
            remedy="Run `pkvpc doctor`.",
        )
    return result.stdout.splitlines()


def _refusal(message: str, file: Path) -> InputError:
    """Word Pandoc's complaint about a file, at the line that it names."""
    place = re.search(r"\(line (\d+), column \d+\):?", message)
    reason = " ".join(message[place.end() if place else 0 :].split("stack traceback")[0].split())
    return InputError(
        f"Pandoc cannot read this file ({reason[:200]}).",
        remedy="Correct it there, or just before.",
        file=file,
        line=int(place[1]) if place else None,
    )

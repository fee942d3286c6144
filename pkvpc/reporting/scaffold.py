"""Getting started: a demonstration report, and the files of a new Quarto project."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pkvpc.jobs.output import write_file
from pkvpc.jobs.progress import announce
from pkvpc.jobs.scratch import scratch_folder
from pkvpc.reporting import report
from pkvpc.resources import EXAMPLES, TEMPLATES

if TYPE_CHECKING:
    from pkvpc.run.run import Run

DEMO_FOLDER = "pkvpc-demo"
STUDY = EXAMPLES / "oral_study"
_CONTROL_STREAMS = ("*.mod", "*.ctl")


def demo(
    output: Path | str = DEMO_FOLDER, *, to: Sequence[str] | str = report.DEFAULT_FORMATS
) -> tuple[Path, ...]:
    """Fit a model to the example study, and make its evaluation report in the folder `output`.

    The fitted run is written to the subfolder ``run``. Returns the path of each document.
    """
    from pkvpc.rendering.quarto import installing_meanwhile

    report.check_report_folder("run1", template="evaluation", to=to, output=Path(output))
    with installing_meanwhile():
        run = _fit_study(Path(output, "run"))
    finished = {"text": STUDY / "text", "status": "final"}
    return report.report(run, config=STUDY / "pkvpc.yml", settings=finished, to=to, output=output)


def init(folder: Path | str = ".") -> list[Path]:
    """Create a Quarto project in `folder`: an analysis report in chapters, and the templates.

    The report is about the control streams in the folder and in its subfolders. If there are none,
    the example study is fitted into ``example``. Existing files are never changed. Returns the
    paths of the project's files that were written.
    """
    from pkvpc.rendering.extension import EXTENSION
    from pkvpc.reporting.chapters import MAIN_FILE, analysis_in_chapters

    folder = Path(folder)
    contents = {}
    if not (folder / MAIN_FILE).exists():  # or a chapter that the analyst deleted would come back
        chapters = analysis_in_chapters(_own_runs(folder) or _example_runs(folder))
        contents = {name: text.encode() for name, text in chapters.items()}
    copies = {path.name: path for path in (EXAMPLES / "project").iterdir()}
    copies |= {f"templates/{path.name}": path for path in TEMPLATES.glob("*.qmd")}
    for path in (TEMPLATES / EXTENSION).iterdir():  # Quarto looks for it next to a template
        copies |= {f"{home}{EXTENSION}/{path.name}": path for home in ("", "templates/")}
    contents |= {name: path.read_bytes() for name, path in copies.items() if path.is_file()}
    written = []
    for name, content in sorted(contents.items()):
        if (target := folder / name).exists():
            announce(f"{target} is already there, and stays.")
        else:
            write_file(target, content)
            written.append(target)
    return written


def _own_runs(folder: Path) -> list[str]:
    """Make patterns for the control streams in a folder and in the folders directly within it.

    If none of those has run, the runs one level further down are taken, as in ``runs/run1/``.
    """
    from pkvpc.run.patterns import find_runs

    def runs_in(*levels: str) -> dict[Path, bool]:
        """The first control stream of each run, and whether it has a listing."""
        paths = [
            p for level in levels for name in _CONTROL_STREAMS for p in folder.glob(level + name)
        ]
        return {
            path.relative_to(folder): bool(files and files.listing)
            for path, files in find_runs(paths).items()
        }

    near = runs_in("", "*/")
    if not any(near.values()) and any((further := runs_in("*/*/")).values()):
        return sorted({f"{p.parts[0]}/*/*{p.suffix}" for p, has_run in further.items() if has_run})
    return sorted({path.with_stem("*").as_posix() for path in near})


def _example_runs(folder: Path) -> list[str]:
    announce(f"{folder} holds no control stream, so the report starts with an example's run.")
    _fit_study(example := folder / "example")
    if not (example / "pkvpc.yml").exists():
        write_file(example / "pkvpc.yml", (STUDY / "pkvpc.yml").read_bytes())
    return ["example/*.mod"]


def _fit_study(folder: Path) -> "Run":
    """Fit the example study's model, and write the run into `folder`."""
    import pandas as pd

    from pkvpc.estimation.fitting.api import fit
    from pkvpc.run.from_frame import dataset

    with scratch_folder() as scratch:
        write_file(scratch / "data.csv", dataset(pd.read_csv(STUDY / "source.csv")).csv())
        return fit(shutil.copy(STUDY / "run1.mod", scratch), folder)

"""Make the define file and the reviewer's guide, from their templates and a package's facts."""

import json
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import PurePosixPath

from pkvpc.evaluation.provenance import software
from pkvpc.formatting import listed
from pkvpc.jobs.scratch import scratch_folder
from pkvpc.rendering import render
from pkvpc.rendering.abbreviations import GLOSSARY
from pkvpc.rendering.quarto import ensure_quarto
from pkvpc.resources import TEMPLATES
from pkvpc.settings.schema import Settings
from pkvpc.submission.collection import CollectedReport, Collection, ReportSources
from pkvpc.submission.contents import CONTENTS, DATASETS, PROGRAMS, SETTINGS, PackedReport
from pkvpc.submission.datasets import DataSet
from pkvpc.submission.results import Exhibit
from pkvpc.submission.run_files import AnalysisStep

DEFINE, GUIDE = "define", "reviewers-guide"

_LOOK = {"title", "compound", "study", "sponsor", "report_version", "paper", "logo", "colors"}
# The define file is its own list of abbreviations.
_WITHOUT_GLOSSARY = {"abbreviations": dict.fromkeys(GLOSSARY)}
_DATA_SECTIONS = {"data", "further-data", "excluded-records"}
# The parts of an analysis behind the tables and figures whose names start so.
_BY_NAME = {
    ("search-",): ("search",),
    ("bootstrap-", "sir-"): ("bootstrap",),
    ("profile-intervals", "likelihood-profiles-"): ("likelihood profile",),
    ("case-deletion", "deletion-ranges"): ("case deletion",),
    ("parameters", "main-parameters"): ("final", "bootstrap"),
    ("base-",): ("base",),
    ("comparison-",): ("base", "final"),
    ("key-runs", "run-log", "runs", "run-tree"): ("runs",),
    ("vpc-", "npde", "npc", "simulated-npde"): ("final", "vpc"),
}


def write(
    collection: Collection,
    sources: Sequence[ReportSources],
    data_sets: Mapping[DataSet, str],
    exhibits: Mapping[CollectedReport, list[Exhibit]],
    *,
    final: bool,
) -> None:
    """Add both documents to the package. `data_sets` has the input file of each."""
    staging, settings = collection.staging, sources[-1].subject.settings
    files = {
        DEFINE: staging.new(f"{DEFINE}.pdf", "The variables of each data set", folder=DATASETS),
        GUIDE: staging.new(f"{GUIDE}.pdf", "This guide", folder=PROGRAMS),
    }
    staging.new(
        PurePosixPath(CONTENTS).name, "The SHA-256 checksum of each file and of its original"
    )
    given = settings.model_dump(include=_LOOK, exclude_none=True)
    look = Settings.model_validate(given | {"status": "final" if final else "draft"})
    facts = {
        "cover": {key: value for key, value in given.items() if isinstance(value, str)},
        "data_sets": [_data_set(each, source) for each, source in data_sets.items()],
        "files": [
            asdict(file) for file in staging.files.values() if file.description or file.edits
        ],
        "software": _software(sources, collection.steps),
        "steps": [asdict(step) for step in collection.steps],
        "reports": [_report(*pair, collection.steps) for pair in exhibits.items()],
        "notes": collection.collector.notes,
    }
    with scratch_folder() as scratch:
        text = json.dumps(staging.privacy.cleaned(facts))  # labels and titles are the user's
        (scratch / "facts.json").write_text(text, encoding="utf-8")
        for stem, file in files.items():
            (document,) = render.render(
                TEMPLATES / "package" / f"{stem}.qmd",
                parameters={"facts": scratch / "facts.json"},
                formats=["pdf"],
                output=scratch / stem,
                stem=stem,
                settings=look.model_copy(update=_WITHOUT_GLOSSARY if stem == DEFINE else {}),
                jobs=1,
            )
            shutil.copyfile(document, staging.path(file))


def _data_set(each: DataSet, source: str) -> dict[str, object]:
    facts = {key: value for key, value in vars(each).items() if key != "table"}
    return facts | {"records": len(each.table), "source": source, "unlabelled": each.unlabelled}


def _software(sources: Sequence[ReportSources], steps: Sequence[AnalysisStep]) -> dict[str, str]:
    versions: dict[str, set[str]] = {}
    for run in (run for each in sources for run in each.runs):
        for name, number in software(run).items():
            versions.setdefault(name, set()).add(number)
    for step in (each for each in steps if "PsN" in each.program):
        versions.setdefault("PsN", set()).add(step.psn_version or "not recorded")
    further = {name: version(name) for name in ("scipy", "statsmodels", "pyreadstat")}
    found = {name: listed(sorted(numbers)) for name, numbers in versions.items()}
    return found | further | {"Quarto": ensure_quarto().version}


def _report(
    report: CollectedReport, exhibits: list[Exhibit], steps: list[AnalysisStep]
) -> dict[str, object]:
    rows = [
        {
            "number": each.number,
            "caption": each.caption,
            "source": _source(each, report, steps),
            "file": PurePosixPath(report.recipe.results.get(each.file, "")).name,
        }
        for each in sorted(exhibits, key=lambda each: not each.number.startswith("Table"))
    ]
    return {
        "name": report.recipe.name,
        "step": steps.index(report.step) + 1,
        "command": _command(report.recipe),
        "has_own_template": report.recipe.has_own_template,
        "exhibits": rows,
    }


def _source(exhibit: Exhibit, report: CollectedReport, steps: list[AnalysisStep]) -> str:
    """Name the steps, or the data set, whose results a table or figure shows."""
    name = exhibit.label[4:].lower()
    if exhibit.is_analysts:
        return "The analyst's text"
    if name.startswith(("inputs", "software", "origins", "changed-")):
        return f"Step {steps.index(report.step) + 1}"
    simulations = [part for part in report.steps if part.startswith("simulation-")]
    named = [parts for starts, parts in _BY_NAME.items() if name.startswith(starts)]
    if own := [part for part in simulations if part in exhibit.sections]:
        parts: Sequence[str] = own
    elif "exposure-response" in exhibit.sections:
        parts = ["response"]
    elif exhibit.sections & _DATA_SECTIONS:
        return f"Data set {report.data}"
    else:
        parts = named[0] if named else ["final"]
    numbers = sorted({steps.index(s) + 1 for part in parts for s in report.steps.get(part, ())})
    numbers = numbers or [steps.index(report.step) + 1]
    if numbers[2:] and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"Steps {numbers[0]} to {numbers[-1]}"
    return f"Step{'s' if numbers[1:] else ''} {listed(map(str, numbers))}"


def _command(recipe: PackedReport) -> list[str]:
    """The lines of the command that makes a report in the working folder."""
    options = [["-t", recipe.template, "-c", SETTINGS]]
    options += [[f"--{key}", place] for key, place in recipe.paths.items()]
    options += [["-P", f"{key}={value}"] for key, value in recipe.values.items()]
    return ["pkvpc report", *map(shlex.quote, recipe.runs), *map(shlex.join, options)]

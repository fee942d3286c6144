"""Sections on provenance: input files, software, settings, the control stream and messages."""

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import yaml

from pkvpc.analyses.single_run import Analysis
from pkvpc.blocks import Block, Inline, Paragraph, Ref, Table, Verbatim
from pkvpc.errors import REFUSALS
from pkvpc.evaluation.provenance import checksums, refit_inputs, software
from pkvpc.formatting import capitalised, listed, sentences
from pkvpc.run.case_deletions import find_case_deletions
from pkvpc.run.profiles import find_profiles
from pkvpc.run.resamples import find_resamples
from pkvpc.run.run import Run
from pkvpc.run.searches import find_searches
from pkvpc.sections.common import as_blocks, caption, section
from pkvpc.tables.cells import cells
from pkvpc.tables.estimation import facts

_REFITS = "Bootstrap, SIR, covariate search"


@as_blocks
def provenance(analysis: Analysis, *, refits: bool = False) -> Iterator[Block]:
    """The input files with their checksums, the software versions, and non-default settings.

    With `refits`, the files of the run's bootstrap, SIR and covariate searches are listed too.
    """
    run, settings, paths = analysis.run, analysis.settings, analysis.inputs
    paths = [*paths, *(refit_inputs(run) if run and refits else [])]
    files = checksums(paths, base=run.files.folder if run else paths[0].parent)
    if run:
        try:
            absent = run.tables.absent
        except REFUSALS:
            absent = ()
        missing = (
            f"The following output tables were not available: {listed(map(_base_name, absent))}."
            if absent
            else ""
        )
        yield Paragraph(sentences(run.streams.note, missing))
    links: list[Inline] = ["The input files are listed in ", Ref("tbl-inputs"), ". "]
    yield Paragraph([*links, "The software is listed in ", Ref("tbl-software"), "."])
    table = files.assign(bytes=cells(files["bytes"], "{:,}"))
    yield Table(
        "inputs",
        table.set_axis(["File", "Bytes", "SHA-256"], axis="columns"),
        "Input files and their checksums.",
        notes=[
            f"Paths are relative to the folder of {'the listing' if run else 'the first file'}."
        ],
        align="lrl",
        widths=(2.2, 1, 5.8),
        data=files,
    )
    versions = facts(software(run) | analysis.software, ("Software", "Version"))
    yield Table("software", versions, "Software versions.", align="ll")
    if run:
        given = [(option, path.name) for option, path in _command_options(analysis, run) if path]
        words = [analysis.command, *map(" ".join, given)]
        yield Paragraph(
            "The results can be reproduced from these files, together with any text and "
            f"bibliography, by the command: {' '.join(words)}"
        )
    if changed := _with_integer_keys(settings.model_dump(mode="json", exclude_defaults=True)):
        yield Paragraph("The following non-default settings were used:")
        yield Verbatim(
            yaml.safe_dump(changed, allow_unicode=True, sort_keys=False, default_flow_style=None)
        )
    else:
        yield Paragraph("Default settings were used throughout.")


def origins(run: Run) -> Table:
    """A table of which numbers in the report were read from files and which pkvpc computed."""
    fit = run.fit
    try:
        names = [table.file.name for table in run.tables.usable]
    except REFUSALS:
        names = []
    listing = run.files.listing and f"Read from {run.files.listing.name}"
    refits = [path.name for path in refit_inputs(run)]
    resamples = find_resamples(run).results if refits else ()
    searches = find_searches(run)[0] if refits else ()
    finders = {"likelihood profiles": find_profiles, "case deletion": find_case_deletions}
    others = {kind: found for kind, find in finders.items() if refits and (found := find(run)[0])}
    makers = sorted(
        {each.made_by for kind in (resamples, searches, others.values()) for each in kind}
    )
    sources = listed(each.fit.source.name for each in run.chains or [run] if each.fit.source)
    rows = {
        "The fit": fit.step and f"Performed with {run.made_by}",
        "Status, counts, objective function value": listing,
        "Individual ETAs, shrinkage, ETABAR, each subject's OFV": fit.step
        and f"{run.made_by} output, unless otherwise stated",
        "Estimates and standard errors": fit.source
        and f"Read from {sources}, to {fit.digits} significant digits",
        "Predictions and residuals": f"Read from {listed(names)}, unless otherwise stated"
        if names
        else "Computed by pkvpc from the model code",
        "Simulations, and smooth individual curves": "Computed by pkvpc, unless otherwise stated",
        "Covariate screen, Cook scores": fit.step and "Computed by pkvpc",
        _REFITS: f"Performed with {listed(makers)} ({listed(refits)})" if refits else "",
        "Forest plots, exposures": fit.step and "Computed by pkvpc from the model code",
        "Transformed estimates, RSE, intervals, CV, AIC, BIC": fit.step and "Computed by pkvpc",
        "Data summaries, smoothers, percentiles of predictive checks": "Computed by pkvpc",
    }
    table = facts({name: text or None for name, text in rows.items()}, ("Numbers", "Origin"))
    title = caption("Sources of the reported results", run)
    done = [*(each.kind for each in resamples), *others, *("covariate search" for _ in searches)]
    printed = {
        "The fit": "Parameter estimation",
        _REFITS: capitalised(", ".join(dict.fromkeys(done))),
    }
    return Table(
        "origins",
        table,
        title,
        align="ll",
        heads={"Numbers": "Results", "Origin": "Source"},
        row_labels=[printed.get(name) or name for name in table["Numbers"]],
    )


@section("control stream")
def control_stream(run: Run) -> Iterator[Block]:
    """The full text of the control stream that was run."""
    copy = "the copy in " if run.control.file == run.files.listing else ""
    yield Paragraph(f"The control stream is reproduced from {copy}{run.control.file.name}.")
    yield Verbatim(run.control.text.strip("\n"), "nonmem")


@section("messages")
def messages(run: Run) -> Iterator[Block]:
    """The listing's termination, covariance step and error messages, quoted verbatim."""
    parts = []
    for number, step in enumerate(run.fit.steps, start=1):
        if words := [*filter(None, [step.termination]), *step.covariance_messages]:
            parts.append("\n".join([f"Step {number}: {step.method.name}", *words]))
    if run.listing:
        parts += run.listing.errors
    if parts:
        yield Paragraph(f"The following messages are quoted from the {run.made_by} output.")
        yield Verbatim("\n\n".join(parts))
    else:
        yield Paragraph(f"The {run.made_by} output contained no messages.")


def _with_integer_keys(value: object) -> object:
    """Turn dictionary keys such as ``"1.0"``, which JSON made of codes, back into integers."""
    if not isinstance(value, dict):
        return value
    return {
        int(key[:-2]) if re.fullmatch(r"-?\d+\.0", key) else key: _with_integer_keys(item)
        for key, item in value.items()
    }


def _command_options(analysis: Analysis, run: Run) -> list[tuple[str, Path | None]]:
    return [("--data", run.moved_data), ("--sim", analysis.sim), ("-c", run.config)]


def _base_name(path: str) -> str:
    return PureWindowsPath(path).name

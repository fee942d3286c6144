"""Helpers for all sections: notices of refusals, captions, and repetition for each endpoint."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from typing import ParamSpec

from pkvpc.blocks import Block, Blocks, Figure, Heading, Inline, Notice, Paragraph, Ref, Table
from pkvpc.errors import REFUSALS, DataError
from pkvpc.evaluation.goodness_of_fit import Observations, observations
from pkvpc.evaluation.panels import Scatter
from pkvpc.formatting import in_sentence, sentences
from pkvpc.run.endpoints import Endpoint
from pkvpc.run.run import Run

P = ParamSpec("P")
SMOOTHER = "Dashed line: LOESS smooth."
SUMMARY_HEIGHT = 2.8  # inches, of the figure on the one-page summary


def pairs_key(drawn: Scatter) -> str:
    """Explain a pairs plot, whose panels have no smooth if the values are too few."""
    smoother = SMOOTHER if len(drawn.trend) else ""
    return sentences("Points: subjects.", smoother, "r: Pearson correlation coefficient.")


def section(what: str) -> Callable[[Callable[P, Iterable[Block]]], Callable[P, list[Block]]]:
    """Decorate a function that yields blocks, so that a refusal does not stop the report.

    The decorated function returns a list. If it raises one of `REFUSALS`, the blocks made so far
    are kept, followed by a notice "Not shown: `what`" with the reason. A `SettingsError` is still
    raised.
    """

    def decorate(function: Callable[P, Iterable[Block]]) -> Callable[P, list[Block]]:
        @wraps(function)
        def blocks(*args: P.args, **kwargs: P.kwargs) -> list[Block]:
            made = Blocks()
            try:
                made.extend(function(*args, **kwargs))
            except REFUSALS as error:
                made.append(Notice(f"Not shown: {what}", error.brief))
            return made

        return blocks

    return decorate


def as_blocks(function: Callable[P, Iterable[Block]]) -> Callable[P, list[Block]]:
    """Decorate a section that handles its own refusals, so that Jupyter shows what it returns."""

    @wraps(function)
    def blocks(*args: P.args, **kwargs: P.kwargs) -> list[Block]:
        return Blocks(function(*args, **kwargs))

    return blocks


def with_introduction(what: str, blocks: Iterable[Block]) -> list[Block]:
    """Put a sentence such as "Figure 3 shows `what`." before `blocks`, if they hold a figure."""
    return _introduced(what, list(blocks), Figure)


def with_table_introduction(what: str, blocks: Iterable[Block]) -> list[Block]:
    """Put a sentence such as "Table 3 gives `what`." before `blocks`, if they hold a table."""
    return _introduced(what, list(blocks), Table)


def introduction(what: str, shown: Sequence[Figure | Table]) -> list[Inline]:
    """Word the sentence that introduces one or more consecutive figures, or else tables."""
    verb = "show" if isinstance(shown[0], Figure) else "give"
    first, last = Ref(shown[0].target), Ref(shown[-1].target)
    if len(shown) == 1:
        return [first, f" {verb}s {what}."]
    return [first, " and " if len(shown) == 2 else " to ", last, f" {verb} {what}."]


def _introduced(what: str, blocks: list[Block], kind: type[Figure | Table]) -> list[Block]:
    shown = [block for block in blocks if isinstance(block, kind)]
    return [Paragraph(introduction(what, shown)), *blocks] if shown else blocks


def each_endpoint(
    run: Run, what: str, blocks: Callable[[Run, Observations], Iterable[Block]]
) -> Iterator[Block]:
    """Call `blocks` with the observations of each continuous endpoint, and yield the results.

    Each endpoint gets a heading if the run has several, and a notice if its blocks are refused.
    `what` names the figures in the introducing sentence and in the notice.
    """
    if not run.endpoints:
        raise DataError("The run has no observations.", remedy="There is nothing to plot.")
    for endpoint in (each for each in run.endpoints if not each.likelihood):
        if len(run.endpoints) > 1:
            yield Heading(endpoint.title)
        made = section(what)(lambda each: blocks(run, observations(run, each)))(endpoint)
        yield from with_introduction(f"the {what}", made)


def caption(text: str, run: Run, endpoint: Endpoint | None = None) -> str:
    """End a caption with the run in brackets, after the endpoint if the run has several."""
    which = f"{endpoint.title}, " if endpoint and len(run.endpoints) > 1 else ""
    return f"{text} ({which}{run.title})."


def observed_quantity(endpoint: Endpoint) -> str:
    """The start of a caption: "Observed concentration", or "Observations" without a label."""
    is_unlabelled = endpoint.label.partition(",")[0] == "DV"
    return "Observations" if is_unlabelled else f"Observed {in_sentence(endpoint.label)}"


def file_name(stem: str, endpoint: Endpoint) -> str:
    """The name of a figure or table: `stem`, followed by the endpoint's key if it has one."""
    return f"{stem}-{endpoint.key}" if endpoint.key else stem


def hidden_on_log_axis(n: int) -> str:
    """A caption's sentence on the `n` points that a log axis cannot show; empty if `n` is 0."""
    return f"Values of zero or less ({n:,}) are not shown on the logarithmic scale." if n else ""


def require_individuals(run: Run) -> None:
    """Raise a `DataError` if the settings forbid showing individual subjects."""
    if not run.settings.shows_subjects:
        raise DataError(
            "Data of individual subjects are not presented in this report.",
            remedy="See the settings `individuals` and `subject_level`.",
        )

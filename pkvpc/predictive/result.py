"""What the results of all predictive checks share: a title, a caption, notes and a table."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from pkvpc.display import Displayed
from pkvpc.formatting import counted, in_sentence, listed, were
from pkvpc.predictive.study import CheckedEndpoint, Origin
from pkvpc.settings.vpc import VpcOptions

ENOUGH_REPLICATES = 500
UNVERIFIED = "Unverified: the simulations could not be confirmed against NONMEM's output."
_FROM_COPY = (
    "The model was simulated from the listing's copy of the control stream, since the file was "
    "edited after the run."
)


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Displayed, ABC):
    """The base class of a finished VPC of any kind, which prints as a heading, a table and notes.

    Attributes
    ----------
    name
        The name of the check's figure and CSV file, such as ``vpc-time``.
    endpoint
        The endpoint that was checked.
    options
        The options that were in force, with their defaults filled in.
    chosen
        The names of the `options` that pkvpc chose, and not the user.
    x_label, strata_label
        The labels of the x axis and of the stratifying columns.
    panels
        The title of each stratum's panel.
    origin
        Where the replicates came from.
    inputs
        The files that were read, other than the run's.
    label
        The analyst's words for the strata and the subset, such as "day 1".
    """

    name: str
    endpoint: CheckedEndpoint
    options: VpcOptions
    chosen: frozenset[str]
    x_label: str
    strata_label: str
    panels: Mapping[str, str]
    n_replicates: int
    origin: Origin
    run_title: str
    inputs: tuple[Path, ...]
    label: str = field(default="", kw_only=True)

    @property
    @abstractmethod
    def title(self) -> str:
        """The kind of check, with its endpoint, x axis and strata."""

    @property
    @abstractmethod
    def exported(self) -> pd.DataFrame:
        """`table`, with a column that says where the observed value lies outside its band."""

    @property
    @abstractmethod
    def table(self) -> pd.DataFrame:
        """The observed statistics and their simulated bands."""

    @property
    @abstractmethod
    def notes(self) -> tuple[str, ...]:
        """Sentences on what a reader must know about this check beyond its method."""

    @property
    def hints(self) -> tuple[str, ...]:
        """Advice to the analyst on the settings, which a final report leaves out."""
        return ()

    @property
    def measure(self) -> CheckedEndpoint:
        """The same as `endpoint`, under the name that the manual gives it."""
        return self.endpoint

    @property
    def x_name(self) -> str:
        """The label of the x axis without its unit, for use within a sentence."""
        return in_sentence(self.x_label.partition(" (")[0])

    @property
    def scope(self) -> str:
        """The end of a title, which names the strata and the subset: ", by dose, where SEX=1"."""
        if self.label:
            return f", {self.label}"
        by = f", by {in_sentence(self.strata_label)}" if self.strata_label else ""
        return by + (f", where {listed(self.options.subset)}" if self.options.subset else "")

    @property
    def replicates(self) -> str:
        """The number of replicates in words, such as "500 simulated data sets"."""
        return counted(self.n_replicates, "simulated data set")

    @property
    def heading(self) -> str:
        """The title, followed by the number and origin of the replicates."""
        return f"{self.title}: {counted(self.n_replicates, 'replicate')} {self.origin}."

    def caption(self, detail: str = "", *, title: str = "") -> str:
        """Build a caption from the check's title (or `title`), a `detail` and the run's name."""
        text = ", ".join(filter(None, [title or self.title, detail]))
        return f"{text} ({self.run_title})." if self.run_title else f"{text}."

    def as_dict(self) -> dict[str, object]:
        """Return the check's entry in ``results.json``."""
        return {
            "name": self.name,
            "replicates": self.n_replicates,
            "origin": self.origin.text,
            "unverified": self.origin.unverified,
            "redrawn_subjects": self.origin.redraws.rejected,
            "unsolved_subjects": self.origin.redraws.unsolved,
            "bands": self.exported,
        }

    def __repr__(self) -> str:
        table = self.table.to_string(index=False, float_format="{:.4g}".format, max_rows=60)
        return "\n".join([self.heading, table, *self.notes, *self.hints])


def simulation_notes(origin: Origin, n_replicates: int) -> list[str]:
    """Word the caveats of the replicates: redrawn subjects, an unverified engine, or too few."""
    found = [_FROM_COPY] if origin.uses_copy else []
    if (redraws := origin.redraws).rejected:
        found.append(
            f"Of {redraws.rejected + redraws.kept:,} simulated subjects, {redraws.rejected:,} "
            f"({100 * redraws.fraction:.3g}%) were drawn again after EXIT or an impossible "
            "parameter value, which truncated the distribution of the random effects."
        )
    if redraws.unsolved:
        found.append(
            f"Of {redraws.kept:,} simulated subjects, {redraws.unsolved:,} could not be solved and "
            f"{were(redraws.unsolved)} drawn again, too few to bias the check."
        )
    if origin.unverified:
        found.append(UNVERIFIED)
    if n_replicates < ENOUGH_REPLICATES:
        found.append(
            f"With fewer than {ENOUGH_REPLICATES} replicates ({n_replicates}), the edges "
            "of the intervals are imprecise."
        )
    return found

"""The analysis behind the report of a data set to which no model has been fitted."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pkvpc.analyses.single_run import RESULTS_FORMAT, Analysis
from pkvpc.evaluation.findings.api import DataCheck, check
from pkvpc.evaluation.sampling import NominalTimes, nominal_times
from pkvpc.run.data_only import DataRun


@dataclass(frozen=True, eq=False)
class DataReview(Analysis):
    """A data set with its findings. `nominal_column` is the column of planned times, if given."""

    run: DataRun
    nominal_column: str | None

    @cached_property
    def check(self) -> DataCheck:
        return check(self.run, self.nominal_column)

    @property
    def nominal(self) -> NominalTimes | None:
        return nominal_times(self.run, self.nominal_column)

    @property
    def inputs(self) -> list[Path]:
        run = self.run
        control = [run.files.control, *run.control.included] if run.files.control else []
        return [*control, run.dataset.file, *self.settings_files]

    @property
    def command(self) -> str:
        run = self.run
        named = run.files.control or run.files.listing or run.dataset.file
        items = ",".join(map("=".join, run.renamed.items()))
        options = {"items": items, "nominal": self.nominal_column}
        given = [f"-P {name}={value}" for name, value in options.items() if value]
        return " ".join([f"pkvpc report {named.name} -t data", *given])

    def results(self) -> dict[str, object]:
        """Return the contents of ``results.json``: the data's size, and the counts of findings."""
        records, counts = self.run.records, self.check.counts
        return RESULTS_FORMAT | {
            "run": self.run.name,
            "data": self.run.dataset.file.name,
            "n_records": len(records),
            "n_subjects": len(self.run.ids),
            "n_observations": int((records["MDV"] == 0).sum()),
            "findings": dict(zip(counts["kind"], counts["findings"].tolist(), strict=True)),
        }

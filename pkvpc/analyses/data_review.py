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
    """A data set with its findings. There is no fit, so `run` is None.

    `nominal_column` is the column of planned times, if the user named one.
    """

    data: DataRun
    nominal_column: str | None

    @cached_property
    def check(self) -> DataCheck:
        return check(self.data, self.nominal_column)

    @property
    def nominal(self) -> NominalTimes | None:
        return nominal_times(self.data, self.nominal_column)

    @property
    def inputs(self) -> list[Path]:
        run = self.data
        control = [run.files.control, *run.control.included] if run.files.control else []
        return [*control, run.dataset.file, *self.settings_files]

    @property
    def command(self) -> str:
        run = self.data
        named = run.files.control or run.files.listing or run.dataset.file
        items = ",".join(map("=".join, run.renamed.items()))
        options = {"items": items, "nominal": self.nominal_column}
        given = [f"-P {name}={value}" for name, value in options.items() if value]
        files = {"--data": run.moved_data, "-c": run.config}
        given += [f"{option} {path.name}" for option, path in files.items() if path]
        return " ".join([f"pkvpc report {named.name} -t data", *given])

    def results(self) -> dict[str, object]:
        """Return the contents of ``results.json``: the data's size, and the counts of findings."""
        records, counts = self.data.records, self.check.counts
        return RESULTS_FORMAT | {
            "run": self.data.name,
            "data": self.data.dataset.file.name,
            "n_records": len(records),
            "n_subjects": len(self.data.ids),
            "n_observations": int((records["MDV"] == 0).sum()),
            "findings": dict(zip(counts["kind"], counts["findings"].tolist(), strict=True)),
        }

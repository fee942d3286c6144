"""Growth references as LMS values by sex and age, read from files as CDC and WHO publish them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from pkvpc.nonmem.tables import TableSource, finite_numbers, read_rows
from pkvpc.settings.growth import YEARS, LmsFiles, age_unit
from pkvpc.stats.bins import Floats

#: The LMS method describes no child beyond three standard deviations, so none is drawn there.
LARGEST_Z = 3
MAX_BYTES = 5_000_000
_CHARTS = Path(__file__).with_name("growth_charts")
_AGES = {"AGEMOS": "months", "MONTH": "months", "WEEK": "weeks", "DAY": "days", "AGE": None}
_SEXES = {"1": 0, "M": 0, "MALE": 0, "BOYS": 0, "2": 1, "F": 1, "FEMALE": 1, "GIRLS": 1}
_HEADER = "Give a table with the columns Sex, Agemos (or Month, Week or Day), L, M and S."
_PLAUSIBLE = 1.6  # the factor by which a median may differ from CDC's


@dataclass(frozen=True, eq=False)
class LmsTable:
    """One measurement's reference. `boys` and `girls` have rows of age in years, L, M and S."""

    boys: Floats
    girls: Floats

    @property
    def ages(self) -> tuple[float, float]:
        """The range of ages, in years, that the table covers for both sexes."""
        return max(self.boys[0, 0], self.girls[0, 0]), min(self.boys[-1, 0], self.girls[-1, 0])

    def at(self, years: Floats, is_girl: np.ndarray, z: Floats | float) -> Floats:
        """Return the measurement of children with these z-scores, interpolating in age."""
        power, median, spread = (
            np.where(
                is_girl, *(np.interp(years, t[:, 0], t[:, n]) for t in (self.girls, self.boys))
            )
            for n in (1, 2, 3)
        )
        power = np.where(np.abs(power) < 1e-9, 1e-9, power)  # at 0 the formula is exp(S z)
        return median * np.exp(np.log1p(power * spread * np.clip(z, -LARGEST_Z, LARGEST_Z)) / power)


@cache
def cdc_table(measurement: str) -> LmsTable:
    """The 2000 CDC reference of ``weight`` in kg or ``height`` in cm, from birth to 20 years."""
    rows = pd.read_csv(_CHARTS / f"cdc-{measurement}-for-age.csv")
    rows["Agemos"] /= 12
    return LmsTable(*(rows[rows["Sex"] == sex].to_numpy()[:, 1:] for sex in (1, 2)))


def read_lms_table(files: LmsFiles, folder: Path, measurement: str) -> LmsTable:
    """Read a reference of ``weight`` or ``height`` from `files`, whose paths start at `folder`."""
    parts: tuple[list[Floats], list[Floats]] = ([], [])
    for sex, paths in ((None, files.both), (0, files.boys), (1, files.girls)):
        for path in paths:
            source = TableSource(folder / path, keys=("L", "M", "S"))
            for number, rows in _by_sex(source, sex, files.age_in).items():
                _check_medians(source, rows, measurement, is_girl=bool(number))
                parts[number].append(rows)
    return LmsTable(*map(_spliced, parts))


def _by_sex(source: TableSource, sex: int | None, unit: str | None) -> dict[int, Floats]:
    """Read one file's rows for boys (0) and girls (1). `sex` is given if it has only one."""
    source.require_small(MAX_BYTES)
    rows = read_rows(source).rename(columns=str.upper)
    column = next((name for name in rows if name in _AGES or age_unit(name)), "age")
    needed = [column, "L", "M", "S", *(["SEX"] if sex is None else [])]
    if absent := [name for name in needed if name not in rows]:
        remedy = "Give WHO's files for one sex as `{boys: FILE, girls: FILE}`."
        cause = f"The header has no {absent[0]}."
        raise source.error(cause, remedy=remedy if absent[0] == "SEX" else _HEADER)
    if not (unit := _AGES.get(column) or age_unit(column) or unit):
        remedy = "Give it beside the file, as in `{both: FILE, age_in: days}`."
        raise source.error("The column Age does not tell its unit.", remedy=remedy)
    rows = rows[rows["L"].astype(str).str.upper() != "L"]  # CDC repeats the header for the girls
    values = pd.DataFrame({name: finite_numbers(rows[name], source) for name in needed[:4]})
    if (is_missing := values.isna()).any(axis=None):
        line, name = is_missing.stack().idxmax()
        raise source.error(f"{name} has no value.", remedy="Fill it in from the source.", line=line)
    values[column] *= YEARS[unit]
    is_valid = (values["M"] > 0) & (values["S"] > 0) & (values[column] >= 0)
    is_valid &= LARGEST_Z * (values["L"] * values["S"]).abs() < 1
    if not is_valid.all():
        cause = f"This row's age, L, M and S give no measurements within {LARGEST_Z} SD."
        raise source.error(cause, remedy="Check it against the source.", line=is_valid.idxmin())
    sexes = pd.Series(sex, index=rows.index)
    if "SEX" in rows:
        sexes = rows["SEX"].astype(str).str.upper().str.removesuffix(".0").map(_SEXES)
    if sexes.isna().any() or (sex is None and sexes.nunique() < 2) or sex not in (None, *sexes):
        remedy = "Code boys as 1 and girls as 2, as CDC and WHO do."
        raise source.error("The column Sex does not have the expected sexes.", remedy=remedy)
    found = {number: values[sexes == number] for number in ((0, 1) if sex is None else (sex,))}
    for each in found.values():
        if (is_repeated := each[column].duplicated()).any():
            remedy = "Give a row for each sex and age, of one measurement."
            raise source.error("This age is repeated.", remedy=remedy, line=is_repeated.idxmax())
    return {number: each.sort_values(column).to_numpy() for number, each in found.items()}


def _check_medians(source: TableSource, rows: Floats, measurement: str, *, is_girl: bool) -> None:
    """Raise if the medians are far from CDC's, as with another measurement or unit of age."""
    ratios = rows[:, 2] / cdc_table(measurement).at(rows[:, 0], np.array(is_girl), 0)
    if (errors := np.abs(np.log(ratios))).max() > np.log(_PLAUSIBLE):
        years, _, median, _ = rows[errors.argmax()]
        raise source.error(
            f"The median at {years:.3g} years is {median:g}, which is no child's {measurement}.",
            remedy="Give weight in kg and height in cm, by age, and check the unit of age.",
        )


def _spliced(tables: list[Floats]) -> Floats:
    """Join tables of successive ages. Each takes over at its first age."""
    tables = sorted(tables, key=lambda rows: rows[0, 0])
    starts = [*(rows[0, 0] for rows in tables[1:]), np.inf]
    return np.concatenate([t[t[:, 0] < end] for t, end in zip(tables, starts, strict=True)])

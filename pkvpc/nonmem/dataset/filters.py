"""Apply the IGNORE and ACCEPT lists of $DATA, in written order, to the fields' raw text."""

import math
import operator
from pathlib import Path

import pandas as pd

from pkvpc.nonmem.dataset.fields import convert, number, require_values
from pkvpc.nonmem.dataset.spec import DataSpec, FilterCondition

_NUMERIC = {
    "EQN": operator.eq,
    "NEN": operator.ne,
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
}


def apply_filters(
    fields: pd.DataFrame, spec: DataSpec, path: Path, *, commented: pd.Series, strict: bool = True
) -> tuple[tuple[str, ...], pd.Series]:
    """Return the $DATA filters as text, and for each row the index of the one that removed it.

    The index is -1 for a row that is kept. If any records are `commented` out, the comment
    character is the first filter. Unless `strict`, a field that is not a number raises no error.
    """
    rules, rule = _apply_lists(fields[~commented], spec, path, strict=strict)
    if not commented.any():
        return rules, rule
    later = rule.where(rule < 0, rule + 1)
    return (f"IGNORE={spec.comment}", *rules), later.reindex(fields.index, fill_value=0)


def _apply_lists(
    fields: pd.DataFrame, spec: DataSpec, path: Path, *, strict: bool
) -> tuple[tuple[str, ...], pd.Series]:
    if spec.ignore and spec.accept:
        raise spec.record.error(
            "$DATA has both an IGNORE and an ACCEPT list, which NM-TRAN does not allow.",
            remedy="Keep one of the two.",
        )
    conditions = spec.ignore or spec.accept
    first_met = pd.Series(-1, index=fields.index)
    for position, condition in enumerate(conditions):
        undecided = fields[condition.column][first_met < 0]
        if condition.operator in _NUMERIC:
            _require_numbers(condition, undecided if strict else undecided[:0], spec, path)
        first_met[undecided.index[_holds(condition, undecided)]] = position
    if spec.accept:
        rule = f"ACCEPT=({', '.join(map(str, conditions))})"
        return (rule,), (first_met < 0).astype(int) - 1
    return tuple(f"IGNORE=({condition})" for condition in conditions), first_met


def items_ignored(fields: pd.DataFrame, spec: DataSpec) -> pd.DataFrame:
    """Return, for each row and each item tested by IGNORE, whether one of its tests is met."""
    met = pd.DataFrame(index=fields.index)
    for condition in spec.ignore:
        name = spec.items[condition.column].name
        met[name] = met.get(name, False) | _holds(condition, fields[condition.column])
    return met


def _holds(condition: FilterCondition, column: pd.Series) -> pd.Series:
    if condition.operator not in _NUMERIC:
        return (column == condition.value) == (condition.operator == "EQ")
    return _NUMERIC[condition.operator](convert(column, number), number(condition.value))


def _require_numbers(
    condition: FilterCondition, column: pd.Series, spec: DataSpec, path: Path
) -> None:
    if math.isnan(number(condition.value)):
        raise spec.record.error(
            f"{condition} compares numbers, but `{condition.value}` is not one.",
            remedy="Use .EQ. or .NE. to compare text.",
        )
    require_values(convert(column, number), column, label=condition.label, path=path)

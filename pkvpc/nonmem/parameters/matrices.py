"""Read ``$OMEGA`` and ``$SIGMA`` records of any form as variances and covariances."""

import math
from collections.abc import Iterable
from dataclasses import replace

from pkvpc.nonmem.control import Record
from pkvpc.nonmem.parameters.values import (
    Declared,
    RecordContents,
    ValueGroup,
    check_count,
    number,
    read_contents,
    with_comments,
)

_Triangle = dict[tuple[int, int], float]


def read_matrix(records: Iterable[Record]) -> list[Declared]:
    """Read all $OMEGA or all $SIGMA records into a list of matrix elements, in order.

    SD, CORRELATION and CHOLESKY forms are converted to variances and covariances.
    """
    elements: list[Declared] = []
    for record in records:
        contents = read_contents(record)
        first = elements[-1].index[0] + 1 if elements else 1
        if "SAME" in contents.settings:
            new = _same(record, contents, elements)
        elif "BLOCK" in contents.settings:
            new = _block(record, contents, first)
        else:
            new = _diagonal(record, contents, first)
        elements += with_comments(new, record)
        check_count(len(elements), record)
    return elements


def _singles(record: Record, contents: RecordContents) -> list[ValueGroup]:
    """Split the record's parenthesised groups so that each holds a single number."""
    check_count(sum(len(group.numbers) for group in contents.groups), record)
    return [
        replace(group, numbers=[value], symbol=None if position else group.symbol)
        for group in contents.groups
        for position, value in enumerate(group.numbers)
    ]


def _size(record: Record, contents: RecordContents, setting: str) -> int | None:
    match contents.settings.get(setting, []):
        case []:
            return None
        case [text] if text.isdecimal() and len(text) < 10 and int(text):
            check_count(int(text), record)
            return int(text)
    raise record.error(
        f"{setting} in ${record.name} has no usable size.", remedy=f"Write it as {setting}(2)."
    )


def _check_length(record: Record, given: int, needed: int) -> None:
    if given != needed:
        raise record.error(
            f"This ${record.name} record has {given} values where its size calls for {needed}.",
            remedy="List a block's lower triangle by rows, and check that the file is whole.",
        )


def _diagonal(record: Record, contents: RecordContents, first: int) -> list[Declared]:
    size = _size(record, contents, "DIAGONAL")
    groups = _singles(record, contents) or [
        ValueGroup([None], record.line) for _ in range(size or 0)
    ]
    _check_length(record, len(groups), size or len(groups))
    names = dict(enumerate(contents.settings.get("NAMES", ()), start=first))
    elements = []
    for row, group in enumerate(groups, start=first):
        flags, (value,) = group.flags | contents.flags, group.numbers
        elements.append(
            Declared(
                record.name,
                (row, row),
                value * value if value and flags & {"SD", "CHOLESKY"} else value,
                lower=0.0,
                fixed="FIXED" in flags,
                block=row,
                symbol=names.get(row, group.symbol),
                line=group.line,
            )
        )
    return elements


def _block(record: Record, contents: RecordContents, first: int) -> list[Declared]:
    groups = _singles(record, contents)
    size = _size(record, contents, "BLOCK") or max(math.isqrt(2 * len(groups)), 1)
    check_count(size * (size + 1) // 2, record)
    places = [(row, column) for row in range(size) for column in range(row + 1)]
    if not groups:
        diagonal, other = _fill(record, contents)
        groups = [ValueGroup([diagonal if i == j else other], record.line) for i, j in places]
    _check_length(record, len(groups), len(places))
    flags = contents.flags.union(*(group.flags for group in groups))
    written = dict(zip(places, groups, strict=True))
    given = {place: v for place, group in written.items() if (v := group.numbers[0]) is not None}
    values = _covariances(given, flags) if len(given) == len(places) else {}
    # Zeros beyond the last diagonal that has a value are a band matrix's, and stay zero.
    band = max((i - j for (i, j), value in values.items() if value), default=size)
    names = {row: group.symbol for (row, _), group in written.items() if group.symbol}
    names |= dict(enumerate(contents.settings.get("NAMES", ())))
    return [
        Declared(
            record.name,
            (first + row, first + column),
            values.get((row, column)),
            lower=0.0 if row == column else -math.inf,
            fixed="FIXED" in flags or row - column > band,
            block=first,
            symbol=names.get(row) if row == column else None,
            line=group.line,
        )
        for (row, column), group in written.items()
    ]


def _fill(record: Record, contents: RecordContents) -> tuple[float | None, float | None]:
    """Return the diagonal and off-diagonal value of the VALUES option; None if it is absent."""
    if "VALUES" not in contents.settings:
        return None, None
    try:
        diagonal, other = map(number, contents.settings["VALUES"])
    except ValueError:
        raise record.error(
            f"VALUES in ${record.name} does not hold two numbers.",
            remedy="Write it as VALUES(diagonal, off-diagonal).",
        ) from None
    return diagonal, other


def _covariances(given: _Triangle, flags: set[str]) -> _Triangle:
    if "CHOLESKY" in flags:
        return {(i, j): sum(given[i, k] * given[j, k] for k in range(j + 1)) for i, j in given}
    values = {(i, j): v * v if i == j and "SD" in flags else v for (i, j), v in given.items()}
    if "CORRELATION" in flags:
        return {
            (i, j): v if i == j else v * math.sqrt(abs(values[i, i] * values[j, j]))
            for (i, j), v in values.items()
        }
    return values


def _same(record: Record, contents: RecordContents, earlier: list[Declared]) -> list[Declared]:
    start = len(earlier)
    while start and earlier[start - 1].block == earlier[-1].block:
        start -= 1
    block = earlier[start:]
    size = block[-1].index[0] - block[0].index[0] + 1 if block else 0
    if not block or contents.groups or _size(record, contents, "BLOCK") not in (None, size):
        raise record.error(
            f"This ${record.name} record is SAME, but does not repeat the block before it.",
            remedy="Put it, without values, straight after a BLOCK of the same size.",
        )
    repeats = _size(record, contents, "SAME") or 1
    check_count(repeats * len(block), record)
    names = dict(enumerate(contents.settings.get("NAMES", ()), start=block[-1].index[0] + 1))
    return [
        replace(
            element,
            index=tuple(n + shift for n in element.index),
            block=element.block + shift,
            same_as=element.same_as or element.name,
            symbol=None if element.is_covariance else names.get(element.index[0] + shift),
            line=record.line,
        )
        for shift in range(size, size * repeats + 1, size)
        for element in block
    ]

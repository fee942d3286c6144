"""The reference material beside the checkout. Tests that need it skip where it is absent."""

import csv
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
CORPUS = SHARED / "corpus"
VPC_REFERENCE = SHARED / "vpc-reference"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def corpus_index():
    with (CORPUS / "index.csv").open(encoding="utf-8", newline="") as index:
        return list(csv.DictReader(index))


def corpus_runs(keep=lambda row: True, *, every=1):
    """Parametrize a test's `row` over the rows of the corpus index that `keep` accepts.

    One in `every` is tested by default, and the others by `make sweep`.
    """
    if not SHARED.is_dir():
        return pytest.mark.parametrize("row", [pytest.param(None, marks=needs_shared)])
    rows = [row for row in corpus_index() if keep(row)]
    cases = [
        pytest.param(row, id=row["run"], marks=[pytest.mark.sweep] * bool(number % every))
        for number, row in enumerate(rows)
    ]
    return pytest.mark.parametrize("row", cases)

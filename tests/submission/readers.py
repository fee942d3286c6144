"""Read a package's transport files with readers other than the one that wrote them."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

PANDAS_ZERO = 2.0**-260  # what pandas makes of IBM's zero

needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="R is absent")

_IN_R = """
for (path in commandArgs(TRUE)) {
  held <- foreign::read.xport(path)
  csv <- read.csv(sub("xpt$", "csv", path), colClasses = sapply(held, class), na.strings = NULL)
  stopifnot(isTRUE(all.equal(held, csv, tolerance = 1e-15)))
}
"""


def assert_pandas_reads(path):
    held = pd.read_sas(path, format="xport", encoding="ascii")
    written = pd.read_csv(path.with_suffix(".csv"), dtype=str, keep_default_na=False)
    assert list(held) == list(written)
    for name in held:
        if held[name].dtype.kind == "f":
            expected = [float(text or "nan") for text in written[name]]
            np.testing.assert_array_equal(held[name].replace(PANDAS_ZERO, 0), expected)
        else:
            assert held[name].tolist() == written[name].tolist()


def assert_r_reads(paths):
    subprocess.run(["Rscript", "-e", _IN_R, *map(str, paths)], check=True)

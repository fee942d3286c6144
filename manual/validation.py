"""Writes docs/validation.md: each run of the corpus against NONMEM, and tests against peers."""

import math
import platform
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

import pkvpc
from manual import DOCS, table
from tests.engine.test_corpus import loaded
from tests.estimation.fitting.test_corpus_fits import refit, successful_runs
from tests.estimation.test_methods_corpus import is_fitted_by_sampling, refit_by_sampling
from tests.shared import corpus_index

#: A test's file and the start of its name, with what it compares pkvpc.
PEERS = {
    "cli/test_vpc_reference.py::test_the_csv": (
        "Binned VPC tables of PsN, tidyvpc, vpc and a recipe, to 1e-9 (recorded PsN, 1e-6)"
    ),
    "cli/test_vpc_reference.py::test_binless": "Binless VPCs of tidyvpc, to 0.01",
    "predictive/discrete/test_reference.py::test_shares": "Categorical VPCs of the same tools",
    "predictive/discrete/test_reference.py::test_kaplan": "Kaplan-Meier VPCs of vpc",
    "stats/test_npde.py::test_npde_and_their": "NPDE and their tests, of the R package npde",
    "engine/test_corpus.py::test_every_dosing": "NONMEM's predictions in nmtests, to 5e-5",
    "refits/test_bootstrap_corpus.py::test_the": (
        "PsN's bootstrap of a Weibull model, 500 samples, within sampling error"
    ),
    "evaluation/test_resampled_precision.py::test_the_intervals": "PsN's printed intervals",
    "evaluation/test_nca.py::test_the_command": "Theophylline NCA of PKNCA and NonCompart",
    "simulation/trials/test_trial.py::test_a_crossover_has": (
        "PowerTOST's powers, within Monte Carlo error"
    ),
    "simulation/trials/test_outcomes.py::test_power_and_type": (
        "Schoenfeld's log-rank power, and closed forms for proportions and rates, likewise"
    ),
}


def page() -> str:
    index = corpus_index()
    with ProcessPoolExecutor() as pool:
        checked = list(pool.map(_verified, index))
        refitted = list(pool.map(_refitted, successful_runs()))
        sampled = list(filter(is_fitted_by_sampling, index))
        resampled = list(pool.map(refit_by_sampling, sampled))
    verdicts = Counter(row[1] for row in checked)
    errors = [each for _, _, agreeing, _ in refitted for each in agreeing]
    parts = [
        "# Validation",
        f"`make validation` wrote this page on {date.today()}, with pkvpc {pkvpc.__version__} and "
        f"Python {platform.python_version()} on {platform.system()}. It is evidence for your own "
        "qualification, and no certificate. [`pkvpc doctor --self-test`](install.md#the-self-test) "
        "checks an installation, and [Limits](limits.md) lists what is not supported.",
        "## Other tools",
        table(["Compared with", "Cases", "Agree"], _peers()),
        "## NONMEM's predictions and objective function",
        f"The [engine check](simulation.md#the-engine-check) of {len(index)} public runs: "
        + ", ".join(f"{verdict} {n}" for verdict, n in verdicts.most_common())
        + ". Some were kept as examples of stale or broken files, on which the check has to fail. "
        "PRED and IPRED are the largest relative differences from NONMEM's tables, and the OFV is "
        "at NONMEM's estimates. A report withholds the simulations of a run that differs.",
        table(["Run", "Verdict", "PRED", "IPRED", "NONMEM's OFV", "pkvpc's", "Note"], checked),
        "## NONMEM's fits",
        "Each FO, FOCE or Laplace run with tabled predictions that NONMEM minimised successfully, "
        f"fitted from its own initial values. {sum(row[1] <= 0.1 for row in refitted)} of "
        f"{len(refitted)} end no more than 0.1 above NONMEM's OFV. Where the optimum is the same, "
        f"{sum(errors)} of {len(errors)} standard errors are within 10% of NONMEM's.",
        table(
            ["Run", "OFV less NONMEM's", "Standard errors within 10%", "Outcome"],
            [
                (
                    f"`{run}`",
                    f"{above:+.3f}" if math.isfinite(above) else "",
                    f"{sum(each)} of {len(each)}" if each else "",
                    outcome,
                )
                for run, above, each, outcome in refitted
            ],
        ),
        "## NONMEM's fits by SAEM and IMP",
        "Each consistent run that estimates by SAEM, IMP or IMPMAP and has its data, fitted from "
        "its own initial values. One importance sample gives the OFV at both sets of estimates. "
        f"{sum(above <= 2 for above, _ in resampled)} of {len(sampled)} end no more than 2 above "
        "NONMEM's.",
        table(
            ["Run", "OFV less that at NONMEM's estimates", "Outcome"],
            [
                (f"`{row['run']}`", f"{above:+.2f}" if math.isfinite(above) else "", outcome)
                for row, (above, outcome) in zip(sampled, resampled, strict=True)
            ],
        ),
    ]
    return "\n\n".join(parts) + "\n"


def _verified(row: dict[str, str]) -> tuple[str, ...]:
    name = f"`{row['run']}`"
    try:
        result = pkvpc.verify(loaded(row))
    except pkvpc.PkvpcError as error:
        return name, "refused", "", "", "", "", _code(error.cause)
    differences = {check.name: f"{check.difference:.0e}" for check in result.checks}
    ofvs = (result.ofv.reported, result.ofv.pkvpc) if result.ofv else (None, None)
    note = result.reason if result.verdict != "agrees" else result.ofv.reason if result.ofv else ""
    return (
        name,
        result.verdict,
        *(differences.get(each, "") for each in ("PRED", "IPRED")),
        *("" if value is None else f"{value:.3f}" for value in ofvs),
        _code(note),
    )


def _code(text: str) -> str:
    """A message's first sentence, in which a record's name is not taken for a formula."""
    return text.partition(". ")[0].replace("$", "\\$").replace(f"{DOCS.parents[1]}/", "")


def _refitted(row: dict[str, str]) -> tuple:
    with tempfile.TemporaryDirectory() as folder:
        return row["run"], *refit(row, Path(folder))


def _peers() -> list[tuple[str, int, int]]:
    rows = []
    for test, title in PEERS.items():
        file, start = test.split("::")
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "tests.xml")
            options = ["-q", "-m", "", "-k", start, f"--junitxml={report}", f"tests/{file}"]
            subprocess.run([sys.executable, "-m", "pytest", *options], cwd=DOCS.parent)
            cases = ElementTree.parse(report).findall(".//testcase")
        if not cases:
            sys.exit(f"No test matches {test}.")
        rows.append((title, len(cases), sum(len(case) == 0 for case in cases)))
    return rows


if __name__ == "__main__":
    (DOCS / "validation.md").write_text(page(), encoding="utf-8")

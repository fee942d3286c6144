"""A screen of every between-subject ETA against every baseline covariate."""

from dataclasses import dataclass

import pandas as pd

from pkvpc.display import Result
from pkvpc.errors import DataError
from pkvpc.evaluation.covariates import covariates
from pkvpc.evaluation.groups import MISSING
from pkvpc.evaluation.random_effects import random_effects
from pkvpc.run.run import RunLike, as_run
from pkvpc.stats.association import MIN_PAIRS, holm, kruskal_wallis, spearman

LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Screen(Result):
    """The result of testing each between-subject ETA for an association with each covariate.

    Attributes
    ----------
    tests
        A row per `effect` (ETA) and `covariate`. It has the ETA's `shrinkage` in percent, whether
        the covariate is already `in_model`, the number `n` of subjects, and the rank correlation
        `r`. `signed` is False for a covariate of over two categories, whose `r` has no direction.
        `p_adjusted` is `p` after Holm's adjustment over all rows, and `stands_out` marks those
        under `LEVEL`.
    """

    tests: pd.DataFrame

    @property
    def n_tests(self) -> int:
        """The number of pairs of an ETA and a covariate that could be tested."""
        return int(self.tests["p"].count())

    @property
    def findings(self) -> pd.DataFrame:
        """The rows of `tests` that are significant after adjustment, by rising p-value."""
        return self.tests[self.tests["stands_out"]].sort_values("p", kind="stable")


def screen(run: RunLike) -> Screen:
    """Test the EBEs of each between-subject ETA against each baseline covariate, by ranks.

    Each subject counts once. The p-values are adjusted for the number of tests by Holm's method.
    """
    run = as_run(run)
    effects, found = random_effects(run), covariates(run)
    # An ETA stays exactly 0 in a subject whose data say nothing of it.
    etas = effects.by_subject.where(effects.by_subject != 0)
    rows = []
    for name, values in (*found.continuous.items(), *found.categorical.items()):
        is_coded = name in found.categorical
        known = values.where(values != MISSING) if is_coded else values
        for title, eta in etas.items():
            test = (kruskal_wallis if is_coded else spearman)(eta, known)
            signed = not is_coded or known.reindex(eta.dropna().index).nunique() <= 2
            about = {"shrinkage": effects.shrinkage[title], "in_model": name in found.in_model}
            rows.append(
                {"effect": title, "covariate": name, **about, **test._asdict(), "signed": signed}
            )
    tests = pd.DataFrame(rows)
    if tests.empty or tests["p"].isna().all():
        raise DataError(
            f"No random effect and covariate both varied across {MIN_PAIRS} or more subjects.",
            remedy="The screen needs both; the setting `covariates` names the covariates.",
        )
    adjusted = holm(tests["p"])
    return Screen(tests.assign(p_adjusted=adjusted, stands_out=adjusted < LEVEL))

"""Visual predictive checks of a run, or of files of observations and simulations."""

from pkvpc.evaluation.vpc.result import Vpc
from pkvpc.evaluation.vpc.view import View
from pkvpc.evaluation.vpc.wording import ENOUGH_REPLICATES, UNVERIFIED
from pkvpc.stats.vpc import LEVELS

__all__ = ["ENOUGH_REPLICATES", "LEVELS", "UNVERIFIED", "View", "Vpc"]

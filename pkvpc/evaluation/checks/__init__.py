"""The predictive check that suits each endpoint: continuous, a category, a count or an event."""

from pkvpc.evaluation.checks.api import Checks, checks, vpc
from pkvpc.evaluation.checks.result import OutcomeCheck

__all__ = ["Checks", "OutcomeCheck", "checks", "vpc"]

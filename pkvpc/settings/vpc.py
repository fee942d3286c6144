"""The options of a VPC, which the command, the API and the settings share."""

from itertools import pairwise
from typing import Literal

from pydantic import field_validator

from pkvpc.settings.fields import Group, Names, Numbers, Percent


class VpcOptions(Group):
    """How to make a VPC. What is left as None is chosen from the model and data."""

    x: str | None = None
    stratify: Names | None = None
    bins: Numbers | None = None
    closed: Literal["right", "left"] = "right"
    pi: Percent | None = None
    ci: Percent = 95
    correction: Literal["pred", "pred-log", "pred-additive", "none"] = "pred"
    lower_bound: float = 0
    endpoint: str | None = None

    @field_validator("bins")
    @classmethod
    def _edges_rise(cls, edges: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if edges is not None and (len(edges) < 2 or any(a >= b for a, b in pairwise(edges))):
            raise ValueError("give at least two bin edges, in rising order, such as 0,3,5")
        return edges

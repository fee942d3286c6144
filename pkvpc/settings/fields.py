"""The kinds of value that settings have."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _as_list(value: Any) -> Any:
    """Take ``a,b`` and a lone value for a list."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value] if isinstance(value, int | float | dict) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(_as_list)]
Percent = Annotated[float, Field(ge=1, lt=100)]
Limit = Annotated[float, Field(ge=0)]


class Group(BaseModel):
    """A group of settings, in which an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )

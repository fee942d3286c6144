"""Write the settings in force as one file, whose paths lead to the package's copies."""

from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from pkvpc.settings.schema import Settings

#: The settings that the package's copy leaves out, with the reason. None changes a number.
LEFT_OUT = {
    "previous": "the earlier report, and the text on the changes, are not in the package",
    "word_template": "a Word file holds the names of its authors",
    "specification": "its labels, units and codes are written out under columns",
}


def settings_values(settings: Settings, places: Mapping[Path, str]) -> dict[str, Any]:
    """The settings that were given, as plain values. A path with no place is left out."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            kept = {k: v for k, v in value.items() if not isinstance(v, Path) or v in places}
            return {plain(key): plain(item) for key, item in kept.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value if not isinstance(item, Path) or item in places]
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return places[value] if isinstance(value, Path) else value

    return plain(settings.model_dump(exclude_unset=True, exclude=set(LEFT_OUT)))


def settings_text(by_run: Mapping[str, dict[str, Any]]) -> str:
    """Write what the runs' settings share, and then under ``runs`` what each has for itself."""
    shared = reduce(_shared, by_run.values())
    own = {name: rest for name, values in by_run.items() if (rest := _beyond(values, shared))}
    values = shared | ({"runs": own} if own else {})
    return yaml.safe_dump(values, allow_unicode=True, sort_keys=False, width=10_000)


def _shared(first: dict[Any, Any], second: dict[Any, Any]) -> dict[Any, Any]:
    """The entries on which two agree. Only whole entries are shared, so that each stays valid."""
    return {key: value for key, value in first.items() if key in second and second[key] == value}


def _beyond(values: dict[Any, Any], shared: dict[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in values.items() if key not in shared}

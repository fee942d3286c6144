"""Pickle a ggplot for a worker process, and compute the key of its image in the cache."""

from __future__ import annotations

import functools
import hashlib
import io
import re
import sys
import types
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import cloudpickle

from pkvpc.jobs import cache
from pkvpc.rendering import drawing, points

if TYPE_CHECKING:
    from plotnine import ggplot

_VERSIONED = {*cache.LIBRARIES, *sys.stdlib_module_names, "__main__"}


def pack(plot: ggplot) -> bytes:
    """Pickle a plot, together with the variables that its expressions use, which plotnine omits."""
    return cloudpickle.dumps((plot, _variables(plot)))


def plot_key(plot: ggplot) -> str:
    """Compute a plot's cache key, which is the same in any process and changes if the plot does.

    The exception is a plot that holds a function defined in a template's cell. That function is
    pickled with the kernel's process number, so such a plot is drawn again in each render.
    """
    content = io.BytesIO()
    pickler = _KeyPickler(content)
    pickler.dump((plot, _variables(plot)))
    # A function is pickled by name alone, so the code behind the name belongs in the key.
    return cache.content_key(content.getvalue(), *map(_source_digest, sorted(pickler.modules)))


@functools.cache
def _source_digest(module: str) -> bytes:
    loaded = sys.modules.get(module)
    spec = None if loaded or not module.startswith("pkvpc.") else find_spec(module)
    file = Path(getattr(loaded, "__file__", None) or getattr(spec, "origin", None) or "")
    return hashlib.sha256(file.read_bytes() if file.is_file() else b"").digest()


def _variables(plot: ggplot) -> dict[str, object]:
    """The caller's variables that are named in expressions such as ``aes(y="np.log(dv)")``."""
    facets = [getattr(plot.facet, side, ()) for side in ("vars", "rows", "cols")]
    names: set[str] = set()
    for layer in plot.layers:
        data = plot.data if layer.geom.data is None else layer.geom.data
        inherited = [*plot.mapping.values()] if layer.inherit_aes else []
        expressions = [*inherited, *layer.mapping.values(), *facets]
        text = " ".join(str(getattr(e, "__dict__", e)) for e in expressions)
        names |= set(re.findall(r"[^\W\d]\w*", text)) - set(getattr(data, "columns", ()))
    namespace = plot.environment.namespace
    return {name: namespace[name] for name in sorted(names) if name in namespace}


class _KeyPickler(cloudpickle.Pickler):
    """A pickler whose output does not depend on the order of sets or the identity of strings.

    It also collects in `modules` the modules, other than libraries, whose code the plot uses.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules = {drawing.__name__, points.__name__, "pkvpc.rendering.vector"}
        self._unordered: set[int] = set()

    def persistent_id(self, value: object) -> object:
        if type(value) is str:
            return value.encode(errors="surrogatepass") + b"\0"
        if type(value) is set or type(value) is frozenset:
            return ["set", *sorted(value, key=repr)]
        if hasattr(type(value), "DEFAULT_PARAMS"):  # a geom or a stat
            # plotnine fills their dictionaries from sets. Elsewhere the order can matter.
            self._unordered |= {id(item) for item in vars(value).values() if type(item) is dict}
        if isinstance(value, dict) and id(value) in self._unordered:
            return ["dict", *sorted(value.items())]
        if isinstance(value, types.FunctionType | type | types.ModuleType):
            module = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
            if str(module).partition(".")[0] not in _VERSIONED:
                self.modules.add(str(module))
        return None

"""Find whose each point of a figure is, and where it was drawn, so that a page can identify it.

Nothing here knows a particular figure. A layer of points can be identified if its data have a
column ``ID``, or a column ``subject`` that the figure's data give an ID for.
"""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pkvpc.evaluation.shown import SHOWN

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from matplotlib.axes import Axes
    from plotnine import ggplot

    from pkvpc.blocks import Figure

SUFFIX = ".points"
_RECORDS, _ROW = "pk_records", "pk_row"  # an attribute of the plot, and an aesthetic of its layers
_FURTHER = {"TIME": "Time", "DV": "Observed", "PRED": "PRED", "IPRED": "IPRED"}
_SCALE = re.compile(r", [\w-]+ scale$")  # which is true of an axis, but not of the values shown
_TOLERANCE = 5e-4  # of the image's size, within which a place may be computed from a value


def identifiable(figure: Figure) -> ggplot:
    """Copy a figure's plot, with what `locate` needs to know of the records behind its points."""
    import pandas as pd
    from plotnine import geom_point, stat_identity

    plot, found = copy.copy(figure.plot), list[pd.DataFrame]()
    plot.layers = type(plot.layers)(map(copy.copy, plot.layers))
    for layer in plot.layers:
        frame = plot.data if layer.geom.data is None else layer.geom.data
        is_dots = isinstance(layer.geom, geom_point) and isinstance(layer.stat, stat_identity)
        if not is_dots or not isinstance(frame, pd.DataFrame):
            continue
        mapping = layer.mapping.inherit(plot.mapping) if layer.inherit_aes else layer.mapping
        records = _records(frame, figure.data, {axis: mapping.get(axis) for axis in "xy"})
        if records is not None:
            first = sum(map(len, found))
            layer._data = frame.assign(**{_ROW: range(first, first + len(frame))})  # noqa: SLF001
            layer.mapping = copy.deepcopy(layer.mapping)
            layer.mapping[_ROW] = _ROW
            found.append(records)
    if not found:
        return figure.plot
    setattr(plot, _RECORDS, pd.concat(found, ignore_index=True))
    return plot


def has_records(plot: ggplot) -> bool:
    """Whether `identifiable` found the subjects of any points of this plot."""
    return hasattr(plot, _RECORDS)


def _records(
    frame: pd.DataFrame, data: pd.DataFrame | None, axes: dict[str, object]
) -> pd.DataFrame | None:
    """The subject and the values of each row of a layer, or None if its subjects are unknown.

    The values are those of the figure's `data`, if the layer draws rows of it, since a plot may
    have moved its points, as along a broken axis.
    """
    columns = {axis: name for axis, name in axes.items() if isinstance(name, str)}
    if data is not None and "ID" in data:
        if _are_rows_of(frame, data, ["ID", columns.get("y", "")]):
            frame = data.loc[frame.index]
        elif "ID" not in frame and "subject" in frame and "subject" in data:
            ids = data.drop_duplicates("subject").set_index("subject")["ID"]
            frame = frame.assign(ID=frame["subject"].map(ids)) if _is_key(data) else frame
    if "ID" not in frame:
        return None
    numbers = frame.select_dtypes("number")
    values = {axis: numbers[name] for axis, name in columns.items() if name in numbers}
    values |= {n: numbers[n] for n in _FURTHER if n in numbers and n not in columns.values()}
    values |= {n.removeprefix(SHOWN): numbers[n] for n in numbers if str(n).startswith(SHOWN)}
    return frame.filter(["ID", "subject"]).assign(**values)


def _are_rows_of(frame: pd.DataFrame, data: pd.DataFrame, names: list[str]) -> bool:
    return bool(
        all(name in frame and name in data for name in names)
        and data.index.is_unique
        and frame.index.isin(data.index).all()
        and data.loc[frame.index, names].equals(frame[names])
    )


def _is_key(data: pd.DataFrame) -> bool:
    return bool(data.groupby(data["subject"].to_numpy())["ID"].nunique().max() == 1)


def locate(plot: ggplot) -> bytes:
    """Describe, as JSON, the points in each panel of an `identifiable` plot that has been drawn.

    A panel has the columns ``id`` and ``subject``, labelled ``values``, and the places ``x`` and
    ``y`` (see `_places`). A column is text, with a line for each point. Where each panel is of one
    subject, it also has its ``box``: left, top, width and height as fractions of the image.
    """
    import numpy as np

    records: pd.DataFrame = getattr(plot, _RECORDS)
    known = {str(name): column.to_numpy() for name, column in records.items()}
    has_id, facets = records["ID"].notna().to_numpy(), _facets(plot)
    titles = plot.layout.layout[facets].to_numpy(object)
    layers = [each.data for each in plot.layers if _ROW in each.data]
    panels, drawn_on = [], []
    for index, places, rows in _by_panel(plot, layers) if layers else ():
        axes = plot.axs[index]
        pixels = axes.transData.transform(places)
        low, high = axes.bbox.padded(1).get_points()
        seen = np.all((pixels >= low) & (pixels <= high), axis=1)
        if (seen := seen & has_id[rows]).any():
            own = {name: column[rows[seen]] for name, column in known.items()}
            fractions = pixels[seen] / plot.figure.bbox.size
            panels.append(_panel(plot, own, fractions, list(map(str, titles[index]))))
            drawn_on.append(axes)
    subjects = [set(panel["id"].split("\n")) for panel in panels]
    # The outliers of box plots, whose x is no number, may be of one subject by chance.
    if facets and "x" in records and all(len(each) == 1 for each in subjects):
        for panel, axes in zip(panels, drawn_on, strict=True):
            panel["box"] = _box(axes)
    return json.dumps(panels).encode()


def _by_panel(
    plot: ggplot, layers: list[pd.DataFrame]
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each panel's index, the coordinates of its points, and their rows of the records."""
    import numpy as np
    import pandas as pd

    x, y, panel, rows = (
        np.concatenate([each[name].to_numpy(float) for each in layers])
        for name in ("x", "y", "PANEL", _ROW)
    )
    for number in np.unique(panel):
        index, is_own = int(number) - 1, panel == number
        given = pd.DataFrame({"x": x[is_own], "y": y[is_own]})
        placed = plot.coordinates.transform(given, plot.layout.panel_params[index])
        yield index, np.column_stack([placed["x"], placed["y"]]), rows[is_own].astype(int)


def _panel(
    plot: ggplot, records: dict[str, np.ndarray], places: np.ndarray, titles: list[str]
) -> dict[str, Any]:
    import numpy as np
    import pandas as pd

    from pkvpc.formatting import plain

    labels, title = _labels(plot, titles)
    ids, subjects = records.pop("ID").tolist(), records.pop("subject", None)
    values = {name: each.astype(float) for name, each in records.items() if pd.notna(each).any()}
    if "TIME" in values and np.array_equal(values["TIME"], values.get("x", ()), equal_nan=True):
        del values["TIME"]
    order = [name for name in dict.fromkeys(["TIME", "x", "y", *values]) if name in values]
    columns = {name: _column(values[name], name) for name in order}
    names = {each: " ".join(plain(each).split()) for each in set(ids)}
    numbers = [] if subjects is None else subjects.tolist()
    written = {each: plain(each) for each in set(numbers)}
    return {
        "title": title,
        "id": "\n".join(map(names.__getitem__, ids)),
        "subject": "\n".join(map(written.__getitem__, numbers)),
        "values": [[(labels | _FURTHER).get(name, name), text] for name, text in columns.items()],
        "x": _places(places[:, 0], columns, "x"),
        "y": _places(1 - places[:, 1], columns, "y"),
    }


def _column(values: np.ndarray, name: str) -> str:
    """Write numbers with the five digits of NONMEM's tables, or more where they may be times."""
    is_time = name == "TIME" or (name == "x" and (values.round(3) == values).all())
    text = ("%.9g\n" if is_time else "%.5g\n") * len(values) % tuple(values.tolist())
    return text[:-1].replace("nan", "")


def _places(places: np.ndarray, columns: dict[str, str], axis: str) -> dict[str, object]:
    """Say where points lie along an axis, as fractions of the image.

    That is ``at + slope * value``, or the same of the value's ``log``, if the axis allows. It
    spares the page a column, which is otherwise given as ``places``, in ten-thousandths.
    """
    import numpy as np

    if axis in columns:
        values = np.array([each or "nan" for each in columns[axis].split("\n")], dtype=float)
        for log in (False, True):
            with np.errstate(all="ignore"):
                scaled = np.log(values) if log else values
                low, high = scaled.argmin(), scaled.argmax()
                slope = (places[high] - places[low]) / (scaled[high] - scaled[low])
                at = places[low] - slope * scaled[low]
                if (np.abs(at + slope * scaled - places) < _TOLERANCE).all():
                    return {
                        "value": list(columns).index(axis),
                        "log": log,
                        "at": at,
                        "slope": slope,
                    }
    return {"places": "\n".join(map(str, (places * 1e4).round().astype(int).tolist()))}


def _facets(plot: ggplot) -> list[str]:
    """The variables that make the panels: of the rows and then the columns, or else wrapped."""
    names = [name for side in ("rows", "cols", "vars") for name in getattr(plot.facet, side, ())]
    return [name for name in names if name in plot.layout.layout]


def _labels(plot: ggplot, titles: list[str]) -> tuple[dict[str, str], str]:
    """Name a panel's x and y, and return what is left of its titles.

    Where an axis has no title, the panel's own say what it shows, as in "CWRES versus time".
    """
    given = {axis: getattr(plot.labels, axis) or "" for axis in "yx"}
    hidden = plot.theme.T.is_blank
    labels = {axis: "" if hidden(f"axis_title_{axis}") else text for axis, text in given.items()}
    lacking = [axis for axis, text in labels.items() if not text]
    if len(lacking) == 2 and len(titles) == 1 and re.search(r"\sversus\s", titles[0]):
        titles = re.split(r"\sversus\s", titles[0].partition("\nr = ")[0], maxsplit=1)
    if len(titles) >= len(lacking):
        labels |= {axis: titles.pop(0 if axis == "y" else -1) for axis in lacking}
    labels = {axis: _SCALE.sub("", " ".join(text.split())) or axis for axis, text in labels.items()}
    return labels, ", ".join(filter(None, (each.partition("\n")[0] for each in titles)))


def _box(axes: Axes) -> list[float]:
    """The place of a panel, with its tick labels, as fractions of the image."""
    from matplotlib.transforms import Bbox

    labels = filter(None, (axis.get_tightbbox() for axis in (axes.xaxis, axes.yaxis)))
    whole = Bbox.union([axes.bbox, *labels]).padded(4)
    left, bottom, width, height = whole.transformed(axes.figure.transFigure.inverted()).bounds
    return [round(each, 4) for each in (left, 1 - bottom - height, width, height)]

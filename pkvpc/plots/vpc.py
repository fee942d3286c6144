"""Draw a VPC: the observed percentiles over their simulated bands."""

import math
import textwrap
from collections.abc import Sequence
from typing import Literal

import pandas as pd
from plotnine import (
    aes,
    coord_cartesian,
    expand_limits,
    facet_wrap,
    geom_blank,
    geom_hline,
    geom_point,
    geom_ribbon,
    geom_rug,
    geom_text,
    geom_vline,
    ggplot,
    guide_legend,
    guides,
    labs,
    scale_color_manual,
    scale_fill_manual,
    scale_linetype_manual,
    scale_size_manual,
)

from pkvpc.errors import DataError, SettingsError
from pkvpc.formatting import listed, plain
from pkvpc.plots import bands as band_style
from pkvpc.plots import outcomes
from pkvpc.plots.scales import linear_y_axis, log_axis
from pkvpc.plots.theme import BLUE, GREY, RED, Components, parts
from pkvpc.predictive.continuous.result import Vpc
from pkvpc.predictive.continuous.y_axis import AxisView
from pkvpc.predictive.discrete.result import OutcomeCheck
from pkvpc.predictive.quantification_limits import Limit
from pkvpc.predictive.result import simulation_notes
from pkvpc.settings.load import validate
from pkvpc.settings.vpc import Style, VpcOptions
from pkvpc.stats.vpc import LEVELS, outside

_TALLEST = 6.8
_BAND = {"ymin": "sim_lo", "ymax": "sim_hi", "fill": "band"}


def vpc(
    result: Vpc | OutcomeCheck,
    *,
    log_y: bool | None = None,
    points: bool = True,
    style: Style | None = None,
    height: float | None = None,
    footnote: bool = True,
) -> ggplot:
    """Draw a VPC: the observed percentiles over their simulated bands, in measured units.

    Parameters
    ----------
    result
        A result of `pkvpc.vpc`. The check of a categorical, count or time-to-event endpoint takes
        only `height`.
    log_y
        Whether the y axis is logarithmic. By default it is if that suits the values.
    points
        Whether to draw the individual observations.
    style
        ``"ci"`` draws a band for each percentile, ``"percentile"`` draws simulated percentiles as
        lines, and ``"scatter"`` draws one prediction interval. By default it is the VPC's option.
    height
        In inches. By default it grows with the number of panels.
    footnote
        Whether to print the form of correction, and whatever is excluded or cut off, under the
        figure. Leave it out only if a caption says the same.
    """
    if isinstance(result, OutcomeCheck):
        if log_y or style:
            raise SettingsError(
                "A log axis and the styles are for continuous endpoints.", remedy="Leave them out."
            )
        return outcomes.check(result, height=height)
    log_y = result.prefers_log_axis if log_y is None else log_y
    style = validate(VpcOptions, {"style": style or result.options.style}).style
    views, points = [side.view(log_y=log_y) for side in result.sides], points or style == "scatter"
    bands = _in_panels(result, [view.bands for view in views])
    dots = _observations(_in_panels(result, [view.points for view in views])) if points else None
    n_rows = _grid(result, len(views))[0]
    notes = result.brief_notes(log_y=log_y, points=points) if footnote else []
    height = height or min(2.0 + 1.35 * n_rows, _TALLEST) + band_style.footnote_height(notes)
    free_y = views[0].own_ends is not None
    under, over = {
        "ci": _band_layers,
        "percentile": _percentile_layers,
        "scatter": _scatter_layers,
    }[style](result, bands)
    return ggplot(bands, aes("x", group="curve")) + parts(
        under,
        _dose_marks(result, len(views)),
        _limit_lines(result, views, named=log_y),
        dots,
        over,
        _facets_and_theme(result, len(views), height, root=result.has_root_axis, free_y=free_y),
        _y_axis(result, views, log_y=log_y, sparse=n_rows > 1),
        band_style.y_title(result.y_label, height),
        band_style.flagged(notes),
    )


def _y_axis(result: Vpc, views: Sequence[AxisView], *, log_y: bool, sparse: bool) -> Components:
    """The y scale, zoomed to the ends of the `views`, or to those of each panel."""
    scale = log_axis("y") if log_y else linear_y_axis(sparse=sparse)
    if (own := views[0].own_ends) is None:
        ends = min(view.ends[0] for view in views), max(view.ends[1] for view in views)
        return [scale, coord_cartesian(ylim=ends)]
    scale.expand = (0, 0)
    return [scale, geom_blank(aes(y="y"), _in_panels(result, [own]), inherit_aes=False)]


def fraction_blq(result: Vpc | OutcomeCheck) -> ggplot:
    """Draw the observed fraction of samples below the LLOQ by bin, over its simulated band."""
    return _fraction(result, result.endpoint.limit, "lloq")


def fraction_alq(result: Vpc | OutcomeCheck) -> ggplot:
    """Draw the observed fraction of samples above the ULOQ by bin, over its simulated band."""
    return _fraction(result, result.endpoint.upper, "uloq")


def fraction_censored(result: Vpc, limit: Limit) -> ggplot:
    """Draw the fraction of samples beyond `limit`, one of the VPC's `checked_limits`, by bin."""
    bands = _in_panels(result, [result.fractions_past(limit)])
    bands[LEVELS] *= 100
    bands = bands.assign(band=f"Simulated median and {plain(result.ci)}% PI", line="Observed")
    return ggplot(bands, aes("x", group="stat")) + parts(
        band_style.area(bands.dropna(subset="sim_hi"), result.options),
        _dose_marks(result, 1),
        band_style.line(bands, aes(y="sim_mid"), color=BLUE, size=0.4),
        band_style.line(bands, aes(y="obs", linetype="line"), size=0.8),
        band_style.marks(bands, outside(bands)),
        _facets_and_theme(result, 1, 1.6 + 0.8 * _grid(result, 1)[0], root=result.has_root_axis),
        linear_y_axis(sparse=True),
        expand_limits(y=[0, 1]),
        scale_fill_manual([band_style.OUTER_FILL]),
        scale_linetype_manual([band_style.DASHED]),
        labs(y=f"{limit.side.capitalize()} {limit.name} (%)"),
        band_style.flagged(simulation_notes(result.origin, result.n_replicates)),
    )


def _fraction(result: Vpc | OutcomeCheck, limit: Limit | None, setting: str) -> ggplot:
    if isinstance(result, OutcomeCheck) or limit is None or limit not in result.checked_limits:
        raise DataError(
            "The VPC has no samples past that limit of quantification.",
            remedy=f"Keep them in the data set, and flag them or set `{setting}`.",
        )
    return fraction_censored(result, limit)


# A style gives the layers that go under the observations, and those that go over them.
Layers = tuple[Components, Components]


def _band_layers(result: Vpc, bands: pd.DataFrame) -> Layers:
    bands = bands.assign(
        band=_legend_entries(result, bands, f"Simulated {{}}, {plain(result.ci)}% PI", "")
    )
    drawn = bands.dropna(subset="sim_hi")
    areas = (
        band_style.area(rows, result.options)
        for rows in (drawn[drawn["stat"] != "p50"], drawn[drawn["stat"] == "p50"])
        if len(rows)
    )
    fills = dict(
        zip(
            bands["band"].cat.categories,
            [band_style.MEDIAN_FILL, band_style.OUTER_FILL],
            strict=False,
        )
    )
    over = [*_simulated(bands, size=0.4), *_observed(result, bands)]
    if not result.is_binless:
        over += band_style.marks(bands, bands["outside"])
    in_legend = [name for name in fills if name in set(drawn["band"])]
    return [*areas, scale_fill_manual(fills, breaks=in_legend)], over


def _percentile_layers(result: Vpc, bands: pd.DataFrame) -> Layers:
    bands = bands.assign(simulated=_legend_entries(result, bands, "Simulated {}"))
    lines = band_style.line(bands, aes(y="sim_mid", color="simulated"), size=0.9)
    return [], [lines, scale_color_manual([RED, BLUE]), *_observed(result, bands)]


def _scatter_layers(result: Vpc, bands: pd.DataFrame) -> Layers:
    low, *_, high = (f"p{plain(percentile)}" for percentile in result.percentiles)
    ends = bands[bands["stat"] == high].assign(
        sim_lo=bands.loc[bands["stat"] == low, "sim_end"].to_numpy(),
        sim_hi=lambda rows: rows["sim_end"],
        band=f"Simulated {plain(result.options.pi)}% prediction interval",
    )
    area = geom_ribbon(aes(**_BAND), band_style.across_lone_bins(ends.dropna(subset="sim_end")))
    median = bands[bands["stat"] == "p50"].assign(line="Simulated median")
    line = band_style.line(median, aes(y="sim_mid", linetype="line"), color=RED, size=0.9)
    return [area, scale_fill_manual([band_style.OUTER_FILL])], [line]


def _legend_entries(
    result: Vpc, bands: pd.DataFrame, form: str, noun: str = " percentiles"
) -> pd.Categorical:
    """Each row's entry in the legend: one for the median, and one for the other percentiles."""
    others = [name for name in result.percentile_names if name != "50th"]
    rest = listed(others) + (noun if len(others) > 1 else noun[:-1])
    names = {True: "median", False: rest if len(others) < 3 else "other percentiles"}
    entries = {kind: form.format(name) for kind, name in names.items()}
    shown = list(entries.values())[: 1 if (bands["stat"] == "p50").all() else 2]
    return pd.Categorical((bands["stat"] == "p50").map(entries), shown)


def _simulated(bands: pd.DataFrame, size: float) -> Components:
    is_median = bands["stat"] == "p50"
    kinds = ((bands[is_median], RED), (bands[~is_median], BLUE))
    return [
        band_style.line(rows, aes(y="sim_mid"), color=c, size=size)
        for rows, c in kinds
        if len(rows)
    ]


def _observed(result: Vpc, bands: pd.DataFrame) -> Components:
    bands = bands.assign(line=_legend_entries(result, bands, "Observed {}"))
    return [
        band_style.line(bands, aes(y="obs", linetype="line", size="line")),
        scale_linetype_manual([band_style.DASHED, band_style.SHORT_DASHED]),
        scale_size_manual([0.9, 0.55]),
    ]


def _in_panels(result: Vpc, frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `frames`, and add each row's facet title as ``panel``.

    There are two frames where the uncorrected and the corrected VPC are drawn side by side.
    """
    if result.x_windows:
        return _in_windows(result, frames[0])
    sides = [side.treatment for side in result.sides] if len(frames) > 1 else [""]
    width = 84 // _grid(result, len(frames))[1]
    titles = {
        f"{n} {stratum}": _wrapped(", ".join(filter(None, [title, side])), width)
        for stratum, title in result.panels.items()
        for n, side in enumerate(sides)
    }
    parts = (
        each.assign(stratum=f"{n} " + each["stratum"].astype(str)) for n, each in enumerate(frames)
    )
    rows = band_style.in_panels(pd.concat(parts, ignore_index=True), titles).dropna(subset="panel")
    # ``stratum`` holds the title too, so that a user's ``facet_wrap("stratum")`` works.
    return rows.assign(stratum=rows["panel"])


def _in_windows(result: Vpc, frame: pd.DataFrame) -> pd.DataFrame:
    """Give each sampled profile a panel. Rows without an ``x``, such as limits, are in all."""
    parts = {}
    for start, end in result.x_windows:
        margin = (end - start) / 10  # for the dose that precedes the first sample
        title = f"{result.x_label}: {max(round(start, 0), 0):g} to {round(end, 0):g}"
        title = title if end - start > 5 else f"{result.x_label}: {start:.4g} to {end:.4g}"
        rows = frame[frame["x"].between(start - margin, end)] if "x" in frame else frame
        parts[title] = rows.assign(stratum=title)
    return band_style.in_panels(pd.concat(parts.values()), {title: title for title in parts})


def _wrapped(title: str, width: int) -> str:
    parts = title.split(", ") if len(title) > width else [title]
    return "\n".join(textwrap.fill(part, width) for part in parts)


def _grid(result: Vpc, n_sides: int) -> tuple[int, int]:
    if n_sides == 1:
        return band_style.grid(len(result.x_windows or result.panels))
    pairs = 1 if len(result.panels) <= 4 else 2
    return -(-len(result.panels) // pairs), 2 * pairs


def _facets_and_theme(
    result: Vpc, n_sides: int, height: float, *, root: bool, free_y: bool = False
) -> Components:
    """The facets, the x axis, the legend and the theme of a VPC figure."""
    n_columns = _grid(result, n_sides)[1]
    scales: Literal["fixed", "free_x", "free_y", "free"]
    if result.shares_x_axis and not result.x_windows:
        scales = "free_y" if free_y else "fixed"
    else:
        scales = "free" if free_y else "free_x"
    has_panels = result.options.stratify or n_sides > 1 or result.x_windows
    order = {"linetype": 1, "size": 1, "fill": 2, "color": 3}
    return [
        *([facet_wrap("panel", ncol=n_columns, scales=scales)] if has_panels else []),
        *band_style.x_axis(result.x_label, root=root, n_columns=n_columns),
        guides(**{name: guide_legend("", ncol=1, order=n) for name, n in order.items()}),
        band_style.band_theme(height),
    ]


def _observations(points: pd.DataFrame) -> geom_point:
    """A layer of the observations, paler the more there are, so that the bands stay visible."""
    crowd = len(points) / max(points["panel"].nunique(), 1) ** 0.5
    alpha, size = (0.5, 1.1) if crowd < 600 else (0.3, 0.8) if crowd < 4000 else (0.15, 0.6)
    style = {"color": "#333333", "alpha": alpha, "size": size, "stroke": 0}
    return geom_point(aes("x", "y"), points, inherit_aes=False, raster=crowd > 4000, **style)


def _limit_lines(result: Vpc, views: Sequence[AxisView], *, named: bool) -> Components:
    """Lines at the limits of quantification, labelled in the last panel if `named`.

    Only a log axis gets labels, since on a linear axis the late observations would cover them.
    """
    if (lines := _in_panels(result, [view.limits for view in views])).empty:
        return []
    layers: Components = [
        geom_hline(aes(yintercept="y"), lines, linetype="dashdot", color=GREY, size=0.5)
    ]
    if named:
        names = lines.assign(x=math.inf, name=lines["name"] + " ")
        names = names.drop_duplicates("name", keep="last")
        text = aes("x", "y", label="name")
        layers.append(
            geom_text(text, names, color=GREY, size=8.5, ha="right", va="bottom", inherit_aes=False)
        )
    return layers


def _dose_marks(result: Vpc, n_sides: int) -> geom_vline | geom_rug | None:
    """Mark the dose times with dotted lines if they are few, or with ticks if they are many."""
    doses = _in_panels(result, [result.doses[result.doses["x"] <= result.x_end]] * n_sides)
    if doses.empty:
        return None
    if result.many_doses:
        return geom_rug(aes("x"), doses, inherit_aes=False, sides="t", color=GREY, length=0.02)
    return geom_vline(aes(xintercept="x"), doses, linetype="dotted", color=GREY, size=0.5)

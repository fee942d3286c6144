"""The faster subclasses against plotnine's and Matplotlib's own drawing."""

import io
import math

import numpy as np
import pandas as pd
import plotnine as p9
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from pkvpc.plots.theme import drawing_theme, parts, report_theme
from pkvpc.rendering import drawing
from pkvpc.rendering.fast import canvas, components
from pkvpc.rendering.vector import MOST_MARKS

pytestmark = pytest.mark.filterwarnings("ignore::plotnine.exceptions.PlotnineWarning")

DATA = pd.DataFrame(
    {
        "x": [0, 1, 2, 3, 4, 5, 6, 7, 7],
        "y": [1.0, 3, 9, 27, 2, 50, 700, 4, 11],
        "gap": [1.0, 3, None, 27, None, 50, 700, 4, math.inf],
        "g": list("aaaabbbbc"),
        "h": pd.Categorical(list("uvuvuvuvu"), categories=list("wvu")),
    }
)
LOOK = report_theme(2.3) + p9.theme(figure_size=(3.1, 2.3))
FREE, GRID = p9.facet_wrap("g", scales="free"), p9.facet_grid("h", "g")
BAND = p9.aes(ymin="y / 2", ymax="y * 2", fill="g")
USUAL = {
    "legend": [p9.geom_line(p9.aes(color="h", linetype="h")), p9.geom_point(fill="white"), FREE],
    "log": [p9.geom_ribbon(BAND, alpha=0.3), p9.geom_rug(sides="tl"), p9.scale_y_log10(), GRID],
    "references": [
        p9.geom_point(p9.aes(shape="g"), alpha=0.4),
        p9.geom_hline(yintercept=[5, 5, 300], alpha=0.5),
        p9.geom_vline(xintercept=2, linetype="dotted"),
        p9.geom_abline(slope=40, intercept=3),
        p9.geom_segment(p9.aes(xend="x + 1"), yend=math.inf, color="#2166ac80"),
    ],
}
UNUSUAL = {
    "missing": [p9.geom_path(p9.aes(y="gap")), p9.geom_point(p9.aes(y="gap")), FREE],
    "limits": [p9.geom_line(), p9.scale_y_log10(limits=(2.5, 100)), p9.xlim(1, 6), FREE],
    "zoom": [p9.geom_point(shape="x"), p9.coord_cartesian(xlim=(1, 5)), p9.scale_y_reverse()],
    "changing look": [p9.geom_line(p9.aes(color="y")), p9.geom_point(p9.aes(size="y"))],
    "named colour": [p9.geom_point(color="teal"), p9.geom_ribbon(BAND, color="black", alpha=0.2)],
    "arrow": [p9.geom_path(arrow=p9.arrow()), p9.geom_step(), p9.facet_wrap(["g", "h"])],
    "discrete": [p9.geom_boxplot(p9.aes("g")), p9.facet_wrap("h", drop=False)],
    "flipped": [p9.geom_point(), p9.geom_hline(yintercept=5), p9.coord_flip()],
    "no breaks": [p9.geom_point(), p9.scale_x_continuous(breaks=[]), FREE],
    "turned labels": [
        p9.geom_point(p9.aes("g")),
        p9.scale_x_discrete(labels=["long label", "µ ≥ 体", ""]),
        p9.theme(axis_text_x=p9.element_text(rotation=45, ha="right")),
    ],
    "justified labels": [
        p9.geom_point(p9.aes(y="g")),
        p9.scale_y_discrete(labels=["two\nlong lines", "b", "c c"]),
        p9.theme(axis_text_y=p9.element_text(ha="left"), axis_ticks_major_y=p9.element_blank()),
    ],
    "no labels": [p9.geom_point(), p9.theme(axis_text=p9.element_blank(), panel_ontop=False), GRID],
    "a colour each": [
        p9.geom_point(p9.aes("g")),
        p9.theme(axis_text_x=p9.element_text(color=["red", "green", "blue"])),
    ],
    "axis lines": [p9.geom_point(), p9.theme(axis_line=p9.element_line())],
    "minor grid": [p9.geom_point(), p9.theme_gray() + p9.theme(figure_size=(3, 2))],
    "no axes": [p9.geom_text(p9.aes(label="g")), p9.coord_fixed(0.01), drawing_theme(1)],
}


def pixels(plot):
    return np.asarray(Image.open(io.BytesIO(drawing.draw(plot))).convert("RGB")).astype(int)


def slowly(monkeypatch):
    monkeypatch.setattr(components, "with_fast_components", lambda plot: plot + [])  # noqa: RUF005


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize(
    "name", [*USUAL, *(pytest.param(name, marks=pytest.mark.sweep) for name in UNUSUAL)]
)
def test_the_fast_components_change_no_pixel(name, monkeypatch):
    plot = p9.ggplot(DATA, p9.aes("x", "y")) + (LOOK + p9.theme()) + parts((USUAL | UNUSUAL)[name])
    monkeypatch.setattr(canvas, "Canvas", FigureCanvasAgg)
    quick = pixels(plot)
    slowly(monkeypatch)
    assert np.array_equal(quick, pixels(plot))


def ink(image):
    """The amount of black in an image, and its centre."""
    black = 255 - image[..., 0]
    return black.sum(), *(np.average(each, weights=black) for each in np.indices(black.shape))


def test_dense_points_lie_where_plotnine_puts_them(monkeypatch):
    side = math.isqrt(MOST_MARKS) + 1
    x, y = np.indices((side, side)).reshape(2, -1) + np.random.default_rng(1).random((2, 1)) / 9
    plot = p9.ggplot(pd.DataFrame({"x": x, "y": y}), p9.aes("x", "y"))
    plot += [p9.geom_point(size=0.4), drawing_theme(3)]
    amount, *centre = ink(pixels(plot))
    slowly(monkeypatch)
    expected, *middle = ink(pixels(plot))
    assert amount == pytest.approx(expected, rel=0.05)
    assert centre == pytest.approx(middle, abs=0.25)


def test_a_copied_number_is_whole_and_within_half_a_pixel(monkeypatch):
    plot = p9.ggplot() + drawing_theme(1) + p9.labs(title="-1,234.567 890%")
    amount, *centre = ink(pixels(plot))
    monkeypatch.setattr(canvas, "Canvas", FigureCanvasAgg)
    expected, *middle = ink(pixels(plot))
    assert amount == pytest.approx(expected, rel=0.02)
    assert centre == pytest.approx(middle, abs=0.6)

import io
import os
import subprocess
import sys
import threading
import time
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image
from plotnine import (
    aes,
    facet_wrap,
    geom_line,
    geom_point,
    ggplot,
    labs,
    scale_x_continuous,
    scale_y_continuous,
    theme,
)
from plotnine.exceptions import PlotnineError

from pkvpc.plots.theme import report_theme
from pkvpc.rendering import drawing
from pkvpc.rendering.figure_pool import FigurePool
from pkvpc.rendering.plot_pickling import plot_key


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PKVPC_CACHE", str(tmp_path / "cache"))


def plot(*, last=3.0, factor=2, unit="h", size=1, y="y * factor"):
    data = pd.DataFrame({"x": [1, 2], "y": [1.0, last], "g": pd.Categorical(["a", "b"])})
    return (
        ggplot(data, aes("x", y, color="g", group=1))
        + geom_point(size=size, alpha=0.5, stroke=0.2, shape="o", fill="white")
        + geom_line(color="black", size=1, linetype="dashed")
        + scale_x_continuous(labels=lambda breaks: [f"{b} {unit}" for b in breaks])
        + theme(figure_size=(2, 1.5))
    )


def test_an_image_is_a_palette_png_at_200_dpi_on_pure_white():
    image = Image.open(io.BytesIO(drawing.draw(plot())))
    assert (image.mode, image.size) == ("P", (400, 300))
    assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)


def test_the_key_changes_with_any_part_of_the_plot():
    changes = [{}, {"last": 3 + 1e-12}, {"factor": 3}, {"unit": "d"}, {"size": 2}, {"y": "y"}]
    plots = [plot(**change) for change in changes]
    plots += [plot() + extra for extra in (labs(x="T"), facet_wrap("g"), theme(figure_size=(2, 2)))]
    assert len(set(map(plot_key, plots))) == len(plots)
    assert plot_key(plot()) == plot_key(plots[0])


def test_the_key_is_the_same_in_other_processes():
    code = f"import runpy; t = runpy.run_path({__file__!r}); print(t['plot_key'](t['plot']()))"
    keys = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "123"
    }
    assert len(keys) == 1


def test_a_worker_draws_the_same_image_which_is_then_cached(tmp_path, monkeypatch):
    expected = drawing.draw(plot())
    monkeypatch.setattr(drawing, "draw_images", lambda *_, **__: pytest.fail("It was drawn here."))
    pool = FigurePool(jobs=2)
    pool.add(plot(), tmp_path / "drawn.png")
    for _ in range(6000):  # until the worker has taken it
        time.sleep(0 if pool._waiting.empty() else 0.01)
    pool.finish(lambda done, total: None)
    FigurePool(jobs=1).add(plot(), tmp_path / "cached.png")
    assert (tmp_path / "drawn.png").read_bytes() == expected
    assert (tmp_path / "cached.png").read_bytes() == expected


def test_a_plot_that_cannot_be_pickled_is_drawn_on_the_spot(tmp_path):
    lock = threading.Lock()
    held = plot() + scale_y_continuous(labels=lambda breaks: [lock and "x" for _ in breaks])
    FigurePool(jobs=1).add(held, tmp_path / "a.png")
    assert Image.open(tmp_path / "a.png").size == (400, 300)


def test_a_faulty_plot_raises_its_own_error(tmp_path):
    pool = FigurePool(jobs=2)
    pool.add(plot(y="absent"), tmp_path / "a.png")
    with pytest.raises(PlotnineError, match="absent"):
        pool.finish(lambda done, total: None)


def svg_of(n_points: int, title: str = "x") -> ElementTree.Element:
    data = pd.DataFrame({"x": range(n_points), "y": range(n_points)})
    dots = ggplot(data, aes("x", "y")) + geom_point() + labs(x=title) + report_theme(2)
    return ElementTree.fromstring(drawing.draw_images(dots, vector=True)[".svg"])


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_label_stays_text_in_the_vector_image_and_is_set_in_the_reports_type():
    title = '<image href="a"/> $a$ & font-family: µ\x01'
    labels = {text.text: text.get("style") for text in svg_of(5, title).findall(".//{*}text")}
    style = labels[title.replace("\x01", "\ufffd")]
    assert "font-size: 10px; font-family: 'Times New Roman'" in style
    assert "font-size: 9px" in labels["2"]


def test_only_dense_points_become_a_raster_layer():
    assert [len(svg_of(n).findall(".//{*}image")) for n in (50, 5000)] == [0, 1]


def test_a_vector_image_is_drawn_only_on_request(tmp_path):
    for name, vector in [("plain", False), ("both", True)]:
        pool = FigurePool(jobs=1, vector=vector)
        pool.add(plot(last=17), tmp_path / f"{name}.png")
        pool.finish(lambda done, total: None)
    assert sorted(path.name for path in tmp_path.glob("*.??g")) == [
        "both.png",
        "both.svg",
        "plain.png",
    ]
    assert (tmp_path / "both.png").read_bytes() == (tmp_path / "plain.png").read_bytes()

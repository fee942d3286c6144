"""Draw a model's compartment diagram."""

import cmath
import math
from collections.abc import Mapping

import pandas as pd
import plotnine as p9

from pkvpc.evaluation.explain.flows import Arrow, Scheme
from pkvpc.plots.theme import BLUE, GREY, RED, WIDTH, drawing_theme, literal, parts

# Points are complex numbers, in inches before the diagram is fitted to the page.
_CELL, _HALF_BOX = complex(1.85, -1.15), complex(0.46, 0.21)
_STUB, _APART, _CHARACTER = 0.36, 0.06, 0.062
_COLOURS = {"flow": "black", "influence": GREY, "dose": RED}
_PREFERRED = {"dose": -1, "in": 1j, "out": -1j}


def diagram(scheme: Scheme, places: Mapping[int, tuple[int, int]]) -> p9.ggplot:
    """Draw a compartment diagram, with labelled arrows and the observed compartments shaded.

    `scheme` holds the compartments and the flows and doses. `places` maps each compartment's number
    to its column and row on a grid.
    """
    centres = {n: complex(x * _CELL.real, y * _CELL.imag) for n, (x, y) in places.items()}
    inner = [a for a in scheme.arrows if a.source and a.target]
    drawn = [_arrow_between_boxes(arrow, inner, centres) for arrow in inner]
    for arrow in (a for a in scheme.arrows if a not in inner):
        drawn.append(_arrow_to_outside(arrow, centres, drawn))
    lines = pd.DataFrame(drawn, columns=["tail", "head", "at", "label", "kind"])
    points = [c + s * _HALF_BOX for c in centres.values() for s in (1, -1)]
    points += [at + s * _half_text(text) for _, _, at, text, _ in drawn for s in (1, -1)]
    points += [end for line in drawn for end in line[:2]]
    xs, ys = [p.real for p in points], [p.imag for p in points]
    width = max(max(xs) - min(xs) + 0.2, WIDTH)
    scale, middle = WIDTH / width, (max(xs) + min(xs)) / 2
    boxes = pd.DataFrame(
        {
            "x": [centre.real for centre in centres.values()],
            "y": [centre.imag for centre in centres.values()],
            "label": [literal(_title(number, scheme.names[number])) for number in centres],
            "fill": ["#d5e4f3" if number in scheme.observed else "white" for number in centres],
            "edge": [1.2 if number in scheme.observed else 0.5 for number in centres],
        }
    )
    plot = p9.ggplot()
    for kind, of_kind in lines.groupby("kind"):
        tail, head, at = (of_kind[name].to_numpy(complex) for name in ("tail", "head", "at"))
        ends = pd.DataFrame({"x": tail.real, "y": tail.imag, "xend": head.real, "yend": head.imag})
        shafts = p9.aes("x", "y", xend="xend", yend="yend")
        style = "dashed" if kind == "influence" else "solid"
        plot += p9.geom_segment(
            shafts, ends, color=_COLOURS[kind], linetype=style, size=0.55 * scale
        )
        back = 0.1 * (tail - head) / abs(tail - head)
        corners = (head[:, None] + back[:, None] * [0, 1 + 0.35j, 1 - 0.35j]).ravel()
        tips = pd.DataFrame({"x": corners.real, "y": corners.imag}).assign(
            tip=lambda f: f.index // 3
        )
        plot += p9.geom_polygon(p9.aes("x", "y", group="tip"), tips, fill=_COLOURS[kind])
        texts = pd.DataFrame({"x": at.real, "y": at.imag, "label": of_kind["label"].to_numpy()})
        plot += p9.geom_text(
            p9.aes("x", "y", label="label"), texts, size=9 * scale, color=_COLOURS[kind]
        )
    return plot + parts(
        p9.geom_tile(
            p9.aes("x", "y", fill="fill", size=f"edge * {scale}"),
            boxes,
            width=2 * _HALF_BOX.real,
            height=2 * _HALF_BOX.imag,
            color=BLUE,
        ),
        p9.geom_text(p9.aes("x", "y", label="label"), boxes, size=9 * scale),
        p9.scale_fill_identity(),
        p9.scale_size_identity(),
        p9.coord_fixed(
            xlim=(middle - width / 2, middle + width / 2),
            ylim=(min(ys) - 0.1, max(ys) + 0.1),
            expand=False,
        ),
        drawing_theme((max(ys) - min(ys) + 0.2) * scale),
    )


_Line = tuple[complex, complex, complex, str, str]  # tail, head, the label's place, label, kind


def _arrow_between_boxes(
    arrow: Arrow, others: list[Arrow], centres: Mapping[int, complex]
) -> _Line:
    """Place an arrow between two compartments; two opposite arrows are drawn side by side."""
    start, end = centres[arrow.source], centres[arrow.target]
    along = (end - start) / abs(end - start)
    is_paired = any((a.target, a.source) == (arrow.source, arrow.target) for a in others)
    side = 1j * along if is_paired or along.real >= 0 else -1j * along
    shift = _APART * side if is_paired else 0
    tail, head = (c + shift + s * _past_edge(along, _HALF_BOX) for c, s in ((start, 1), (end, -1)))
    half = _half_text(arrow.label)
    clear = abs(side.real) * half.real + abs(side.imag) * half.imag + 0.04
    return tail, head, (tail + head) / 2 + side * clear, arrow.label, arrow.kind


def _arrow_to_outside(arrow: Arrow, centres: Mapping[int, complex], drawn: list[_Line]) -> _Line:
    """Place an input or elimination arrow on the side of its box that has the most room."""
    centre, half = centres[arrow.source or arrow.target], _half_text(arrow.label)
    preferred = _PREFERRED["dose" if arrow.kind == "dose" else "out" if arrow.source else "in"]
    taken = [tail + (head - tail) * i / 8 for tail, head, *_ in drawn for i in range(9)]
    taken += [at + _half_text(text).real * i for _, _, at, text, _ in drawn for i in (-1, 0, 1)]
    corners = [complex(x * _HALF_BOX.real, y * _HALF_BOX.imag) for x in (-1, 0, 1) for y in (-1, 1)]
    taken += [c + corner for c in centres.values() if c != centre for corner in corners]

    def stub(direction: complex) -> tuple[complex, complex, complex]:
        near = centre + _past_edge(direction, _HALF_BOX)
        far = near + _STUB * direction
        return near, far, far + _past_edge(direction, half)

    def crowding(direction: complex) -> float:
        near, far, at = stub(direction)
        points = ((near + far) / 2, far, at - half.real, at, at + half.real)
        gap = min((abs(point - other) for point in points for other in taken), default=1)
        is_slanted = abs(direction.real * direction.imag) > 0.1
        return (
            20 * max(0.17 - gap, 0) + 0.1 * abs(direction - preferred) + (0.15 if is_slanted else 0)
        )

    near, far, at = stub(min((cmath.rect(1, i * math.pi / 6) for i in range(12)), key=crowding))
    return *((near, far) if arrow.source else (far, near)), at, arrow.label, arrow.kind


def _past_edge(direction: complex, half: complex) -> complex:
    """The offset from a rectangle's centre to just past its edge; `half` is half its size."""
    fraction = max(abs(direction.real) / half.real, abs(direction.imag) / half.imag)
    return direction * (1 / fraction + 0.03)


def _half_text(text: str) -> complex:
    """Half the width and height of a label, in inches, as a complex number."""
    lines = text.split("\n")
    return complex(_CHARACTER * max(*map(len, lines), 1), 0.13 * len(lines)) / 2


def _title(number: int, name: str) -> str:
    shortened = name if len(name) <= 12 else f"{name[:11]}…"
    return (
        f"A{number}"
        if name in (f"COMP{number}", f"A{number}", f"{number}")
        else f"{shortened}\nA{number}"
    )

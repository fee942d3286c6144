"""The layout of a figure that has a small panel for each parameter."""

import textwrap

from plotnine import element_text, facet_wrap, labeller, theme

from pkvpc.plots.facets import layout
from pkvpc.plots.scales import linear_axes
from pkvpc.plots.theme import Components, report_theme


def parameter_panels(n_panels: int) -> Components:
    """Facets by the column ``panel``, each with its own axes and a title that wraps."""
    n_rows, n_columns = layout(n_panels)
    wrapped = labeller(cols=lambda label: textwrap.fill(label, 84 // n_columns))
    return [
        facet_wrap("panel", ncol=n_columns, scales="free", labeller=wrapped),  # type: ignore[arg-type]
        *linear_axes(sparse=True),
        report_theme(1.0 + 1.2 * n_rows),
        theme(axis_text=element_text(size=8.5)),
    ]

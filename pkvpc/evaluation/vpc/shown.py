"""How a check prints, in a terminal and in a notebook."""

import html
from abc import ABC, abstractmethod

import pandas as pd


class Shown(ABC):
    """A table between its heading and its notes."""

    @property
    @abstractmethod
    def heading(self) -> str: ...

    @property
    @abstractmethod
    def table(self) -> pd.DataFrame: ...

    @property
    @abstractmethod
    def notes(self) -> tuple[str, ...]: ...

    def __repr__(self) -> str:
        table = self.table.to_string(index=False, float_format="{:.4g}".format, max_rows=60)
        return "\n".join([self.heading, table, *self.notes])

    def _repr_html_(self) -> str:
        heading, *notes = (f"<p>{html.escape(text)}</p>" for text in (self.heading, *self.notes))
        table = self.table.to_html(index=False, float_format="{:.4g}".format, max_rows=60, border=0)
        return "".join([heading, table, *notes])

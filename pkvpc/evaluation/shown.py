"""Say what a page shows of a point, where that is not the place at which it is drawn."""

#: Starts the name of a column in the data of a layer of points. Followed by ``x`` or ``y``, the
#: column is shown in place of that value, and NaN hides it. Any other is shown under its own name.
SHOWN = "shown: "

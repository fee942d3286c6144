"""Subclasses of plotnine's and Matplotlib's parts that draw the same figure in less time.

`components` puts them into a plot. Each hands what is unusual back to the class that it extends,
and tests compare their images with plotnine's own.
"""

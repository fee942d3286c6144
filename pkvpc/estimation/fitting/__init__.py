"""Fitting a control stream: the search, the covariance step, and the run folder."""

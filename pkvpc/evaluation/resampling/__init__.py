"""Bootstraps and covariate searches: making them, and what their results say of a run."""

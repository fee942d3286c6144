"""Studies that have not been done: their subjects, doses, samples, conduct and analysis."""

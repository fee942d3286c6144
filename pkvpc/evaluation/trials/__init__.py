"""A run and a trial or scenario file in, simulated results out."""

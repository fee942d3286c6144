"""A model explained from its code: its equations, and the flows between its compartments."""

"""Maximum likelihood on the engine: the objective function, fits, and what is built on them."""

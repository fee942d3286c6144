"""Coverage-guided fuzzing of pkvpc's parsers with atheris: ``python -m fuzz TARGET``."""

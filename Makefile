WINDOWS := $(filter Windows_NT,$(OS))
PYTHON ?= $(if $(WINDOWS),python,python3)
VENV ?= .venv
BIN := $(VENV)/$(if $(WINDOWS),Scripts,bin)
READY := $(VENV)/.installed

.PHONY: demo test lint sweep fuzz site reference validation

demo: $(READY)
	$(BIN)/pkvpc demo

test: $(READY)
	$(BIN)/python -m pytest -n 2

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

sweep: $(READY)
	$(BIN)/python -m pytest -n 2 -m sweep

fuzz: $(READY)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e ".[fuzz]"
	$(BIN)/python -m fuzz

site: $(READY)
	$(BIN)/pkvpc quarto render

reference validation: $(READY)
	$(BIN)/python -m manual.$@

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e ".[dev]"
	touch $@

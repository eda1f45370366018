PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: run test test-integration test-slow lint docs install

run: $(INSTALLED)  ## The main job. Add settings with ARGS="seed=3 out=runs/a".
	$(BIN)/python -m experiments.run env=NetHack shaping=oni $(ARGS)

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

test-integration: $(INSTALLED)  ## The wheel, learning runs, and every method under every adapter.
	$(BIN)/python -m pytest -n 2 --dist worksteal -m integration $(ARGS)

test-slow: $(INSTALLED)  ## All that `make test` leaves out.
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[slow-tests]"
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "integration or slow" $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)  ## The manual, in site/.
	$(BIN)/mkdocs build --strict

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[all,dev]"
	touch $@

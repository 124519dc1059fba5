PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Any build of PyTorch serves the tests. This one is known to work.
TORCH ?= torch==2.13.0

.PHONY: demo test lint docs

demo: $(VENV)/.runtime
	$(BIN)/masa-like run colour_grid_world --video

test: $(VENV)/.development
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/check_release.py

docs: $(VENV)/.development
	$(BIN)/mkdocs build --strict

$(VENV)/.runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.development: $(VENV)/.runtime
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[dask,mujoco,plot,pygame,sb3]" \
		--group test --group lint --group docs
	touch $@

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Any build of PyTorch serves the tests. This one is known to work.
TORCH ?= torch==2.13.0

LOWEST := $(VENV)-lowest
DRAWING_TESTS := tests/envs/test_rendering.py tests/video/test_overlay.py
CORE_TESTS := $(addprefix tests/,common constraints core factory models shields solvers vector \
	wrappers plugins/test_registry.py evaluation/test_model_check.py test_gym_private.py)

.PHONY: demo test test-versions lint docs

demo: $(VENV)/.runtime
	$(BIN)/python docs/make_demo.py

test: $(VENV)/.development
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

test-versions: $(LOWEST)/.ready
	$(LOWEST)/bin/pytest -q -n auto --maxprocesses 4 --dist worksteal $(CORE_TESTS) $(DRAWING_TESTS)
	PYTHONPATH=$(LOWEST)/newest-pillow $(LOWEST)/bin/pytest -q $(DRAWING_TESTS)

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.development
	$(BIN)/mkdocs build --strict

$(VENV)/.runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.development: $(VENV)/.runtime
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[dask,fast,logs,mujoco,multiagent,plot,pygame,sb3]" \
		--group test --group lint --group docs
	touch $@

# moviepy holds Pillow back, so the newest Pillow goes in a folder of its own.
$(LOWEST)/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) .ci/lowest_versions.py > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --quiet --requirement $(LOWEST)/pins.txt --editable . \
		hypothesis minigrid pettingzoo pytest pytest-xdist
	$(LOWEST)/bin/python -m pip install --quiet --target $(LOWEST)/newest-pillow pillow
	touch $@

# Each target sets up what it needs, in a virtual environment of its own. Only Python 3.11+ and make are required.
PYTHON ?= python3
INSTALL = -m pip install --quiet --constraint constraints.txt
# Many tests start a process. Compiling first spares each of them that work where Python may not write bytecode.
PYTEST = .venv/bin/python -m compileall -q src && \
	.venv/bin/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-slow lint docs bench

demo: .venv/core.stamp
	@.venv/bin/callwarden demo

test: .venv/dev.stamp
	$(PYTEST) -m "not slow"

test-slow: .venv/dev.stamp
	$(PYTEST) -m slow

lint: .venv/dev.stamp
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy --strict src
	.venv/bin/lint-imports --no-cache

docs: .venv/docs.stamp
	.venv/bin/python scripts/docs/build.py

bench: .venv-bench/bench.stamp
	.venv-bench/bin/python benchmarks/run.py

.venv/core.stamp: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python $(INSTALL) --editable .
	@touch $@

.venv/dev.stamp: .venv/core.stamp
	.venv/bin/python $(INSTALL) --editable ".[dev]"
	@touch $@

.venv/docs.stamp: .venv/core.stamp
	.venv/bin/python $(INSTALL) --editable ".[docs]"
	@touch $@

.venv-bench/bench.stamp: pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python $(INSTALL) --editable . --requirement benchmarks/requirements.txt
	@touch $@

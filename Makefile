# Every target sets up .venv by itself. ARGS is passed on: make bench ARGS="lateness --quick"
PYTHON ?= python3
# Tests mostly wait, so two cores keep several workers busy. Those of `make chaos` are heavier.
test: WORKERS ?= 5
chaos: WORKERS ?= 3
SECONDS ?= 300
SEED ?= 1

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: dev test lint chaos bench bytecode test-programs

# A local MongoDB and three nodes that run the examples in config/.
dev: .venv/.runtime
	@PATH="$(CURDIR)/$(BIN):$$PATH" exec $(BIN)/cronce dev $(ARGS)

test: test-programs
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadgroup $(ARGS)

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

# The slow tests, then random faults: make chaos SECONDS=1800 SEED=7
# Those in tests/chaos run one at a time: a storm fills two cores by itself, and has a deadline to settle.
chaos: test-programs
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal -m slow --ignore tests/chaos
	$(BIN)/pytest -m slow tests/chaos
	$(BIN)/python -m tests.chaos --seconds $(SECONDS) --seed $(SEED) $(ARGS)

bench: bytecode
	$(BIN)/python -m benchmarks $(ARGS)

# As an install would, or PYTHONDONTWRITEBYTECODE has every process compile Cronce anew.
bytecode: .venv/.development
	@$(BIN)/python -m compileall -q scheduler tests/support tests/cluster/task_jobs.py

test-programs: bytecode .venv/.collected
	@$(BIN)/python -m tests.support.prepare

# Or every worker would rewrite the assertions of every test. The run itself reports what does not import.
.venv/.collected: .venv/.development $(wildcard tests/*/test_*.py)
	@PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --collect-only >/dev/null || true
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Cronce needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/.development: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch .venv/.runtime $@

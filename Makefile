PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test bench gpu history regressions history-check

run: $(INSTALLED)
	$(BIN)/gnnxbench run --all --quick

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist worksteal

# To pick rows: make bench ROWS="cora propagate"
bench: $(INSTALLED)
	$(BIN)/python -m bench.speed $(ROWS)

# The CUDA tests and benchmarks, into gpu-results.json. Needs an NVIDIA GPU.
gpu: $(INSTALLED)
	$(BIN)/python -m bench.gpu

# BENCH is a regular expression. Through the environment it needs no further quoting.
export BASE BENCH
RANGE ?= main~5..main

# To pick commits and cases: make history RANGE="v0.1..main" STEPS=10 BENCH=Explain
# The site is published even if a case fails on some commit.
history: $(INSTALLED)
	$(BIN)/asv run "$(RANGE)" $(if $(STEPS),--steps $(STEPS)) \
		$(if $(value BENCH),--bench "$$BENCH",--skip-existing-successful); \
	status=$$?; $(BIN)/asv publish && exit $$status

# To pick the base and cases: make regressions BASE=HEAD~3 BENCH=gnnexplainer
regressions: $(INSTALLED)
	$(BIN)/python -m bench.history.regressions --base="$$BASE" --bench="$$BENCH"

history-check: $(INSTALLED)
	$(BIN)/asv check --python=same
	OMP_NUM_THREADS=1 $(BIN)/python -m bench.history.once

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

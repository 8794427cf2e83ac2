PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: help run test test-slow lint types imports wheel docs bench figures
.DEFAULT_GOAL := help

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1: \2/p' Makefile

run: $(READY) ## Sweep architecture, rate and starting scale on iris, with a census; ARGS='key=value …' changes it
	$(BIN)/basinlab run experiment=iris_minima $(ARGS)
	@echo "The command is $(BIN)/basinlab; '. $(BIN)/activate' puts it on your path."

test: $(READY) ## Run the tests
	$(BIN)/pytest -q -n 2 --dist loadfile -m 'not slow' $(ARGS)

test-slow: $(READY) ## Run the slower tests: the studies' findings, and checks at full size
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow $(ARGS)

lint: $(READY) ## Check all code with Ruff
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: $(READY) ## Check the source's types
	$(BIN)/mypy

imports: $(READY) ## Check that imports run one way
	$(BIN)/lint-imports --no-cache

wheel: $(READY) ## Build a wheel, install it afresh, and run it outside the checkout
	bash .ci/try-wheel $(BIN)

docs: $(READY) ## Build the manual as a site, which opens at site/docs/index.html. Any warning fails
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . site

figures: $(READY) ## Run every study, and draw docs/gallery.md and the tutorials' plots; ARGS=NAME runs one study
	$(BIN)/python docs/gallery.py $(ARGS)
	$(if $(ARGS),,$(BIN)/python docs/tutorials.py)

bench: $(READY) ## Time training beside hand-written JAX
	$(BIN)/python benchmarks/training.py $(ARGS)

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "basinlab needs Python 3.11 or later: make PYTHON=…")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

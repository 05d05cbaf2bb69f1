# `make` installs dpzoo and shows it at work; `make help` lists the rest.

# h5py and nutpie have no build for Python 3.15, so `python3` may be too new.
PYTHON_VERSION := $(shell cat .python-version)
has_version = $(1) -c 'import sys; sys.exit(not sys.version.startswith("$(PYTHON_VERSION)."))' 2>/dev/null
PYTHON ?= $(shell for p in python$(PYTHON_VERSION) python3 python \
	"$$(uv python find $(PYTHON_VERSION) 2>/dev/null)"; do $(call has_version,"$$p") && echo "$$p" && break; done)
BIN := .venv/bin
DPZOO := $(BIN)/dpzoo
INSTALLED := .venv/installed

option = $(if $($(1)),$(2) "$($(1))")
OUTPUT = $(call option,OUT,--out)
DATA_OUTPUT = --out "$(or $(OUT),results/$(shell basename "$(DATA)" | sed 's/\.[^.]*$$//'))"
SAMPLER = $(call option,ENGINE,--engine) $(call option,TRUNCATION,--truncation)
COUNT = $(call option,REPLICATES,--replicates) $(call option,WORKERS,--workers)
STUDY = $(SAMPLER) $(COUNT) $(OUTPUT) $(ARGS)
needs = $(if $($(1)),,$(error give $(1)=..., as in: make $@ $(1)=$(2)))

.PHONY: demo help install fit network review study table1 figure1 tables23 longitudinal robustness \
	design borrowing petrone-raftery paper calibrate bench api-reference test lint typecheck wheel-check
.NOTPARALLEL:

demo: $(INSTALLED) ## (the default) Table 1 at 50 replicates, and a fit of the BCG trials
	@$(DPZOO) table1 $(SAMPLER) --replicates $(or $(REPLICATES),50) --out "$(or $(OUT),results)/demo-table1"
	@$(DPZOO) fit bcg $(SAMPLER) --seed 1 --out "$(or $(OUT),results)/demo-bcg"

help: ## This list
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' Makefile
	@echo 'Settings: ENGINE=pymc TRUNCATION=R|n|sqrt REPLICATES=N WORKERS=N OUT=directory ARGS="other options"'

install: $(INSTALLED) ## Install dpzoo and the pinned versions of what it needs into .venv

$(INSTALLED): pyproject.toml constraints.txt .python-version
	@test -x $(BIN)/pip && $(call has_version,$(BIN)/python) || { \
		$(call has_version,"$(PYTHON)") || { echo "dpzoo needs Python $(PYTHON_VERSION), which was not found." \
			"Install it, or name it: make PYTHON=/path/to/python$(PYTHON_VERSION)"; exit 2; }; \
		"$(PYTHON)" -m venv --clear .venv || { echo "$(PYTHON) cannot create a virtual" \
			"environment; on Debian or Ubuntu, install python$(PYTHON_VERSION)-venv."; exit 2; }; }
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

fit: $(INSTALLED) ## Fit your data, and write traces and a report: DATA=file
	@$(call needs,DATA,trials.csv)
	@$(DPZOO) fit "$(DATA)" $(SAMPLER) $(DATA_OUTPUT) $(ARGS)

network: $(INSTALLED) ## Compare three or more treatments, and write a report: DATA=file
	@$(call needs,DATA,arms.csv)
	@$(DPZOO) network "$(DATA)" $(call option,ENGINE,--engine) $(DATA_OUTPUT) $(ARGS)

review: $(INSTALLED) ## Analyse every outcome of a systematic review: DATA=file
	@$(call needs,DATA,CD000143.csv)
	@$(DPZOO) review "$(DATA)" $(call option,ENGINE,--engine) $(call option,WORKERS,--workers) $(OUTPUT) $(ARGS)

study: $(INSTALLED) ## Run your simulation study: FILE=study.toml
	@$(call needs,FILE,study.toml)
	@$(DPZOO) sim "$(FILE)" $(STUDY)

design: $(INSTALLED) ## Size a trial, and report on its borrowing for a protocol: FILE=design.toml
	@$(call needs,FILE,design.toml)
	@$(DPZOO) design "$(FILE)" $(OUTPUT) $(ARGS)

borrowing: $(INSTALLED) ## What borrowing historical controls saves in patients, and what it risks
	@$(DPZOO) $@ $(COUNT) $(OUTPUT) $(ARGS)

table1: ## The 2017 paper's Table 1
figure1: ## The 2017 paper's Figure 1
longitudinal: ## The 2017 paper's longitudinal design
robustness: ## Which effects to use when
table1 figure1 longitudinal robustness: $(INSTALLED)
	@$(DPZOO) $@ $(STUDY)

tables23: $(INSTALLED) ## The 2017 paper's Tables 2 and 3, on the catheter trials or DATA=file
	@$(DPZOO) $@ $(if $(DATA),"$(DATA)") $(SAMPLER) $(OUTPUT) $(ARGS)

petrone-raftery: $(INSTALLED) ## Petrone and Raftery's tables and figures
	@$(DPZOO) $@ $(call option,REPLICATES,--replicates) $(OUTPUT) $(ARGS)

paper: ## Everything in both papers
	@for part in table1 figure1 tables23 longitudinal petrone-raftery; do \
		$(MAKE) --no-print-directory $$part OUT="$(or $(OUT),results)/$$part" || exit; done

calibrate: $(INSTALLED) ## Simulation-based calibration of every compiled sampler
	@$(DPZOO) calibrate $(COUNT) $(OUTPUT) $(ARGS)

bench: $(INSTALLED) ## Speed beside JAGS, NIMBLE and nutpie
	@$(BIN)/python -m benchmarks.speed $(OUTPUT) $(ARGS)

# worksteal gives each worker consecutive tests, which share fixtures and compiled code.
# The tests do not use the pytest plugin of zarr, which is slow to import.
test: $(INSTALLED) ## Run the tests
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal -p no:zarr $(ARGS)

api-reference: $(INSTALLED) ## Regenerate docs/api.md from the docstrings
	$(BIN)/python docs/generate_api.py

lint: typecheck ## Run ruff, mypy and import-linter
	$(BIN)/lint-imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

typecheck: $(INSTALLED)
	$(BIN)/mypy -p dpzoo -p benchmarks -m docs.generate_api

wheel-check: $(INSTALLED) ## Install from a wheel and from git into a clean environment, and use it
	@bash .ci/wheel-check

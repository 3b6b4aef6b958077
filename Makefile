# Every target sets up .venv first. Variables: PROFILE, DATA, OPEN_DATA, METHODS, TRIALS, TORCH_INDEX, and ARGS for any other option.
PYTHON ?= python3
VENV ?= .venv
TRIALS ?= 12
NEARBY := $(if $(filter banking77 clinc150,$(subst =, ,$(ARGS))),open,reassembled)
DATA ?= $(or $(CLBENCH_DATA),$(wildcard ../shared/data/$(NEARBY)))
OPEN_DATA ?= $(wildcard ../shared/data/open)

BIN := $(VENV)/bin
READY := $(VENV)/.installed
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
ON_DATA := $(if $(DATA),--data "$(DATA)")
OPTIONS := $(if $(PROFILE),--profile $(PROFILE)) $(if $(METHODS),--methods $(METHODS)) $(ARGS)
TABLES := table1 table2 table3 table4 table5 table6 table8 table9
OPEN_BOARDS := banking77 banking77-five-passes banking77-blurred clinc150 clinc150-transfer crisis
board = results/published/$(1)/$(or $(PROFILE),quick)
OPEN_CHECKS := $(strip $(foreach name,$(OPEN_BOARDS),$(if $(wildcard $(call board,$(name))),check-$(name))))

.PHONY: help install demo tables $(TABLES) leaderboard report test test-gpu test-slurm lint
.PHONY: check check-real $(OPEN_BOARDS:%=check-%) check-maml-cl

help:
	@echo "make demo        all six tables on synthetic text"
	@echo "make table1      Table 1 on real data; also table2 ... table6, table8, table9, tables"
	@echo "make leaderboard tune every method alike, train it, and rank it"
	@echo "make report      every table, statistic and figure as one page"
	@echo "make test        the tests; also lint, test-gpu, test-slurm"
	@echo "make check       retrain published demo runs and compare; check-real does so on real data"

install: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) --upgrade pip
	$(if $(TORCH_INDEX),$(INSTALL) --no-deps --index-url "$(TORCH_INDEX)" torch torchvision)
	$(INSTALL) --editable '.[dev]'
	touch $@

demo: $(READY)
	@$(BIN)/clbench tables --run --benchmark demo $(OPTIONS) --profile quick

tables: $(READY)
	@$(BIN)/clbench tables --run $(ON_DATA) $(OPTIONS)

$(TABLES): table%: $(READY)
	@$(BIN)/clbench tables $* --run $(ON_DATA) $(OPTIONS)

leaderboard: $(READY)
	@$(BIN)/clbench tables leaderboard --run --tuned --trials $(TRIALS) $(ON_DATA) $(OPTIONS)

report: tables
	@$(BIN)/clbench report $(ON_DATA) $(OPTIONS)

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

test-gpu: $(READY)
	CLBENCH_NEEDS_GPU=1 $(BIN)/python -m pytest --numprocesses 4 tests/models/test_gpu.py
	$(BIN)/clbench bench --profile paper --device cuda --project $(ON_DATA) $(ARGS)

test-slurm: $(READY)
	tests/execution/with-cluster $(BIN)/python -m pytest -m slurm tests/execution/test_slurm.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

check: $(READY)
	$(BIN)/clbench check --benchmark demo --profile quick --orders 1 --seeds 0 $(OPTIONS)

check-real: $(OPEN_CHECKS) $(if $(DATA),check-maml-cl)
ifeq ($(DATA),)
	@echo "maml-cl was not checked: DATA does not name the data of its records. See docs/results.md." >&2
	@$(if $(OPEN_CHECKS),true,exit 2)
endif

# CLBENCH_DATA is emptied because it names the folder of maml-cl's data.
$(OPEN_BOARDS:%=check-%): check-%: $(READY)
	CLBENCH_DATA= $(BIN)/clbench check --benchmark $(or $(wildcard $(call board,$*)/benchmark/*.toml),$*) \
		$(if $(OPEN_DATA),--data "$(OPEN_DATA)") --orders 1 --seeds 0 $(OPTIONS)

check-maml-cl: $(READY)
	$(BIN)/clbench check --benchmark maml-cl $(ON_DATA) --methods paper --orders 2 --seeds 0 $(OPTIONS)

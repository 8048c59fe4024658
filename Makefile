PYTHON ?= python3
DATA ?= ../shared/data
WORKERS ?= 4
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements.lock

.PHONY: demo test lint docs faults bundle benchmark lock

demo: .venv/demo-ready  ## Add ARGS=--stay to keep the console up.
	$(BIN)/edgeids demo $(ARGS)

test: .venv/ready
	scripts/install-services
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/ready  ## Rewrites the generated pages.
	$(BIN)/python scripts/settings_reference.py > docs/settings.md
	$(BIN)/python -m edgeids_models.features.reference docs/features.md

faults: .venv/ready  ## Every file of tests that has long forms.
	EDGEIDS_LONG_TESTS=1 $(BIN)/pytest $$(grep -rl --include 'test_*.py' EDGEIDS_LONG_TESTS tests) $(ARGS)

bundle: .venv/ready  ## Rebuilds the built-in bundle and its kit.
	$(BIN)/python -m edgeids_trainer.training.builtin $(DATA)/captures

benchmark: .venv/ready
	$(INSTALL) --group benchmark
	$(BIN)/python -m benchmarks.speed $(DATA)/captures $(ARGS)

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --python-version 3.11 --no-header --no-annotate \
	  --all-extras --group test --group benchmark pyproject.toml --output-file requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock uv

.venv/demo-ready: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable '.[demo,trainer]'
	touch $@

.venv/ready: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable '.[demo,trainer,capture,sdn]' --group test
	touch $@ .venv/demo-ready

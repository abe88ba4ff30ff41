# Needs Python 3.11 or later. To choose one: make test PYTHON=python3.13
PYTHON ?= python3
BIN := .venv/bin

# The python kind reads annotations and hooks imports, which change with each Python. So its tests run on the newest too.
NEWEST := 3.14
PYTHON_KIND_TESTS := tests/plugins/python

.PHONY: demo test test-cold test-newest test-services test-model test-long lint bench reference constraints

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt uv
	$(BIN)/uv pip install -q -p $(BIN)/python -c constraints.txt -e '.[dev]'
	touch $@

.venv-demo/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install -q --no-compile -c constraints.txt -e .
	touch $@

.venv-newest/ready: .venv/ready
	rm -rf .venv-newest
	if python$(NEWEST) -c 'import ensurepip' 2>/dev/null; then python$(NEWEST) -m venv .venv-newest; \
	else micromamba create -qy -p $(CURDIR)/.venv-newest -c conda-forge python=$(NEWEST) pip; fi
	$(BIN)/uv pip install -q -p .venv-newest/bin/python -c constraints.txt -e '.[dev]'
	touch $@

.venv-bench/ready: .venv/ready benchmarks/peers.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install -q -r benchmarks/peers.txt -e '.[all]'
	touch $@

demo: .venv-demo/ready
	.venv-demo/bin/python -m pip install -q ./skill_packs/logs
	.venv-demo/bin/skillpin run logs/report@1.0.0 -i path=skill_packs/logs/samples/app.log

test: .venv/ready
	$(BIN)/pytest -q -n auto

test-cold: .venv/ready
	SKILLPIN_TEST_COLD=1 $(BIN)/pytest -q -n auto

test-newest: .venv-newest/ready
	.venv-newest/bin/pytest -q -n auto $(PYTHON_KIND_TESTS)

test-services: .venv/ready
	$(BIN)/pytest -q -n auto -m 'services and not long'

test-model:
	tests/services/model/local-model --fetch

test-long: .venv/ready
	$(BIN)/pytest -q -m long

# The pass for macOS covers Linux too, but for the files that have a branch for Linux alone.
lint: types-darwin types-win32
	$(BIN)/mypy --platform linux --cache-dir .mypy_cache/linux $$(grep -rl --include='*.py' 'sys.platform.*"linux"' core plugins)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports

types-%: .venv/ready
	$(BIN)/mypy --platform $* --cache-dir .mypy_cache/$*

bench: .venv-bench/ready
	.venv-bench/bin/python benchmarks/runs.py
	.venv-bench/bin/python benchmarks/reloads.py
	.venv-bench/bin/python benchmarks/serving.py
	.venv-bench/bin/python benchmarks/cluster.py
	.venv-bench/bin/python benchmarks/run_list.py
	.venv-bench/bin/python benchmarks/figures.py
	.venv-bench/bin/python benchmarks/busy_journal.py
	.venv-bench/bin/python benchmarks/replays.py
	.venv-bench/bin/python benchmarks/logs_report.py

reference: .venv/ready
	cd tests && ../$(BIN)/python -m promises.reference

constraints: .venv/ready
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate -o constraints.txt

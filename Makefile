PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install --quiet

.PHONY: demo test quick lint benchmark

demo: .venv/.installed
	$(BIN)/python examples/scipy_docstrings.py out/scipy-docstrings.jsonl
	$(BIN)/dcosim cocluster out/scipy-docstrings.jsonl -k 10 --seed 0 --out out/demo --overwrite

test: .venv/.installed-tools
	$(BIN)/pytest --numprocesses 2 --dist loadfile

quick: .venv/.installed-tools
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/cluster --ignore tests/published \
		--ignore-glob '*_browser.py' --ignore-glob '*encoders.py' \
		$(patsubst %,--ignore tests/test_%.py,memory documentation contract cli folder_life) -m 'not real'

lint: .venv/.installed-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/.installed-tools
	$(INSTALL) --editable '.[benchmark]'
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.installed-tools: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[test,lint]'
	touch $@

# Every target does its own set-up in .venv. PYTHON may be any Python from 3.10 to 3.13.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint install

demo: .venv/has-ground
	@$(BIN)/overfly demo --open

# Three workers suit two cores, since one mostly waits: see tests/conftest.py.
test: .venv/has-dev .venv/onnxruntime-1.23
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist loadgroup --no-loadscope-reorder $(PYTEST_ARGS)

test-all:
	$(MAKE) test PYTEST_ARGS='--slow $(PYTEST_ARGS)'

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/has-ground

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-ground: pyproject.toml setup.py constraints.txt | $(BIN)/pip
	@echo "Installing overfly in .venv ..."
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[ground]'
	@touch $@

.venv/has-dev: pyproject.toml setup.py constraints.txt | $(BIN)/pip
	@echo "Installing overfly and its test tools in .venv ..."
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[ground,train,dev]'
	@touch .venv/has-ground $@

# The oldest onnxruntime that every model must load on. A test runs it in a process of its own.
.venv/onnxruntime-1.23: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --target $@ 'onnxruntime==1.23.*'

# Every target does its own set-up in .venv. PYTHON may be any from 3.10 to 3.14: onnxruntime has no build for 3.15.
python_up_to = $(shell for python in $(2); do \
	$$python -c 'import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, $(1)))' 2>/dev/null && echo $$python && break; done)
OLDER := /usr/bin/python3 python3.13 python3.12 python3.11 python3.10
PYTHON ?= $(call python_up_to,14,python$(shell cat .python-version) python3 $(OLDER))
OLD_PYTHON ?= $(call python_up_to,13,$(OLDER))
BIN := .venv/bin

.PHONY: demo test test-all lint install

demo: .venv/has-ground
	@$(BIN)/overfly demo --open

# Three workers suit two cores, since one mostly waits: see tests/conftest.py.
test: .venv/has-dev .venv/onnxruntime-1.23/ready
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
	$(or $(PYTHON),$(error overfly needs a Python from 3.10 to 3.14; install python3.14, or name one with PYTHON=)) -m venv .venv

.venv/has-ground: pyproject.toml setup.py constraints.txt | $(BIN)/pip
	@echo "Installing overfly in .venv ..."
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[ground]'
	@touch $@

.venv/has-dev: .venv/has-ground
	@echo "Installing the test tools and torch in .venv ..."
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt 'overfly[train,dev]'
	@touch $@

# The oldest onnxruntime that every model must load on. It has no build for 3.14, so it gets an older Python, if there is one.
.venv/onnxruntime-1.23/ready: | $(BIN)/pip
	$(if $(OLD_PYTHON),$(OLD_PYTHON) -m venv --clear --without-pip $(@D) && $(BIN)/pip --python $(@D) install --quiet \
		--disable-pip-version-check 'onnxruntime==1.23.*' pydantic pyyaml && touch $@)

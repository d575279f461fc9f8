# The Python implementation in interop/python.

TEST_ALL += test-python
LINT += lint-python

PYTHON_BIN := $(CURDIR)/.tools/python/bin

.PHONY: setup-python test-python lint-python
setup-python: .tools/python/installed

test-python: setup-python
	cd interop/python && $(PYTHON_BIN)/pytest -q

lint-python: setup-python
	cd interop/python && $(PYTHON_BIN)/ruff check && $(PYTHON_BIN)/ruff format --check && $(PYTHON_BIN)/mypy

.tools/python/installed: interop/python/pyproject.toml
	python3 -m venv --clear .tools/python
	$(PYTHON_BIN)/pip install --quiet --disable-pip-version-check --editable 'interop/python[dev]'
	touch $@

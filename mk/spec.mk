# The frame vectors against the CDDL, by a validator that is not ours.

TEST_ALL += test-spec
LINT += lint-spec

.PHONY: test-spec lint-spec
test-spec: .tools/cddl/installed
	.tools/cddl/bin/python spec/check_cddl.py

lint-spec: setup-python
	$(PYTHON_BIN)/ruff check --config interop/python/pyproject.toml spec

.tools/cddl/installed:
	python3 -m venv .tools/cddl
	.tools/cddl/bin/pip install --quiet --only-binary :all: pycddl==0.6.4
	touch $@

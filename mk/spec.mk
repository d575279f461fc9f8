# The frame vectors against the CDDL, by a validator that is not ours.

TEST_ALL += test-spec

.PHONY: test-spec
test-spec: .tools/cddl/installed
	.tools/cddl/bin/python spec/check_cddl.py

.tools/cddl/installed:
	python3 -m venv .tools/cddl
	.tools/cddl/bin/pip install --quiet --only-binary :all: pycddl==0.6.4
	touch $@

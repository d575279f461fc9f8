# The frame vectors against the CDDL, by a validator that is not ours.

TEST_ALL += test-spec
LINT += lint-spec

.PHONY: test-spec lint-spec
test-spec: .tools/cddl/installed
	.tools/cddl/bin/python spec/check_cddl.py

lint-spec: setup-python
	$(PYTHON_BIN)/ruff check --config interop/python/pyproject.toml spec

# pycddl has no wheel for this Python, so pip compiles it, which needs Rust. The variables choose the
# installed Rust over the one that pycddl names, let PyO3 use the stable ABI, and skip optimisation.
.tools/cddl/installed:
	python3 -m venv --clear .tools/cddl
	RUSTUP_TOOLCHAIN="$$(rustup default 2>/dev/null | cut -d ' ' -f 1)" PYO3_USE_ABI3_FORWARD_COMPATIBILITY=1 \
		MATURIN_PEP517_ARGS='--profile dev' CARGO_PROFILE_DEV_DEBUG=0 \
		.tools/cddl/bin/pip install --quiet --disable-pip-version-check pycddl==0.6.4
	touch $@

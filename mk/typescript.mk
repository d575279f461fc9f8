# The TypeScript implementation, and the Node that it runs on.

NODE_BIN := $(CURDIR)/.tools/node/bin
NODE_IS_RECENT := -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)'

# Leaves Node 22 or later, with npm and npx, in $(NODE_BIN). Put that first on PATH to use them.
.PHONY: setup-node
setup-node:
	@if "$(NODE_BIN)/node" $(NODE_IS_RECENT) 2>/dev/null; then :; \
	elif node $(NODE_IS_RECENT) 2>/dev/null && command -v npm >/dev/null; then \
		rm -rf .tools/node && mkdir -p "$(NODE_BIN)" && \
		for tool in node npm npx; do ln -s "$$(command -v $$tool)" "$(NODE_BIN)/$$tool"; done; \
	elif command -v micromamba >/dev/null; then \
		rm -rf .tools/node && \
		micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/node" --channel conda-forge nodejs=22; \
	else \
		echo "Install Node 22 or later with npm, or micromamba, which will fetch them." >&2; exit 1; \
	fi

TEST_ALL += test-typescript
LINT += lint-typescript

TYPESCRIPT := interop/typescript
TYPESCRIPT_NPM := PATH="$(NODE_BIN):$$PATH" npm --prefix $(TYPESCRIPT)
TYPESCRIPT_INSTALLED := $(TYPESCRIPT)/node_modules/.package-lock.json

.PHONY: setup-typescript test-typescript lint-typescript
setup-typescript: $(TYPESCRIPT)/dist/built

test-typescript: setup-typescript
	$(TYPESCRIPT_NPM) test

lint-typescript: $(TYPESCRIPT_INSTALLED)
	$(TYPESCRIPT_NPM) run lint

$(TYPESCRIPT_INSTALLED): $(TYPESCRIPT)/package-lock.json | setup-node
	$(TYPESCRIPT_NPM) ci --ignore-scripts --no-audit --no-fund

$(TYPESCRIPT)/dist/built: $(TYPESCRIPT_INSTALLED) $(TYPESCRIPT)/tsconfig.json \
		$(wildcard $(addprefix $(TYPESCRIPT)/,src/*.ts conformance/*.ts test/*.ts))
	rm -rf $(@D)
	$(TYPESCRIPT_NPM) run prepare
	touch $@

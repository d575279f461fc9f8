# The TypeScript implementation, and the Node that it runs on.

NODE_BIN := $(CURDIR)/.tools/node/bin
NODE_IS_RECENT := PATH="$(NODE_BIN):$$PATH" node -e 'process.exit(parseInt(process.versions.node) < 26 ? 1 : 0)' 2>/dev/null

# With $(NODE_BIN) first on PATH, node and npm are then those of Node.js 26 or later: the machine's
# own, or else a copy from conda-forge.
.PHONY: setup-node
setup-node:
	@$(NODE_IS_RECENT) || rm -rf .tools/node
	@$(NODE_IS_RECENT) || micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/node" --channel conda-forge nodejs=26 || \
		{ echo "Install Node.js 26 or later with npm, or micromamba, which will fetch them." >&2; exit 1; }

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

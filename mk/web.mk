# Python agents behind serve --http and wilco forward: the A2A SDK's, and the example.
# Also the official Python and TypeScript clients, directly and through two nodes.

TEST_ALL += test-web test-clients
LINT += lint-web

WEB_AGENTS := cmd/wilco/testdata/agents

.PHONY: setup-web test-web test-clients lint-web
setup-web: .tools/a2a/installed

test-web: setup-web
	go test -tags all -timeout 5m -run '^TestAgents$$' ./cmd/wilco

test-clients: setup-web setup-mcp
	PATH="$(NODE_BIN):$$PATH" go test -tags all -count 1 -timeout 10m -run '^TestOfficialClients$$' ./cmd/wilco

lint-web: setup-python
	$(PYTHON_BIN)/ruff check --config interop/python/pyproject.toml examples/python-agent $(WEB_AGENTS)
	$(PYTHON_BIN)/ruff format --check --config interop/python/pyproject.toml examples/python-agent $(WEB_AGENTS)
	$(PYTHON_BIN)/mypy --strict examples/python-agent

.tools/a2a/installed: $(WEB_AGENTS)/requirements.lock
	python3 -m venv .tools/a2a
	.tools/a2a/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

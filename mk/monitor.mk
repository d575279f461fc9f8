# The alert rules and metrics under promtool, and the dashboard in Chromium.

PROMTOOL := $(CURDIR)/.tools/prometheus/usr/bin/promtool
MONITOR_APT := $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get -qq

TEST_ALL += test-monitor
LINT += lint-monitor

.PHONY: test-monitor lint-monitor chromium screenshot
test-monitor: $(PROMTOOL) chromium
	PATH="$(dir $(PROMTOOL)):$$PATH" go test -tags all -timeout 5m -run 'Promtool|Browser' ./node/monitor

# The ESLint and the rules of the MCP check, with the browser's names that the page uses.
lint-monitor: setup-mcp
	PATH="$(NODE_BIN):$$PATH" $(MCP)/node_modules/.bin/eslint --config $(MCP)/eslint.config.js \
		--global addEventListener,document,fetch,location,setTimeout node/monitor/dashboard

screenshot: chromium
	go test -tags all -timeout 5m -count 1 -run BrowserShowsAChain ./node/monitor -screenshot $(CURDIR)/docs/dashboard.png

chromium:
	@command -v chromium >/dev/null || { $(MONITOR_APT) update && $(MONITOR_APT) install -y --no-install-recommends chromium fonts-inter; }

# Unpacked and not installed, because Debian's package would start a server.
# Since Debian 13, promtool has a package of its own.
$(PROMTOOL):
	mkdir -p .tools/prometheus
	$(MONITOR_APT) update
	cd .tools/prometheus && { apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus; } && \
		dpkg -x prom*.deb . && rm prom*.deb && touch $@

# The shared ledger, against real PostgreSQL servers and standbys that its tests start on loopback.
# Those tests mostly wait for leases, so more run at once than there are cores.

TEST_ALL += test-postgres

.PHONY: test-postgres postgres
test-postgres: postgres
	go test -race -tags all -timeout 5m -parallel 8 ./dedup/postgres/... ./node/replicatest
	go test -tags all -timeout 10m ./examples/payments

# Installs the server's programs unless they are there.
postgres:
	@ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || command -v initdb >/dev/null || { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && \
		$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends postgresql; }

# The binary on a PostgreSQL ledger.

TEST_ALL += test-cli

.PHONY: test-cli
test-cli: postgres
	go test -race -tags all -timeout 5m -run TestPostgresLedger ./cmd/wilco

# The on-disk ledger's longer tests, which are too slow under the race detector.

TEST_ALL += test-ledger

.PHONY: test-ledger
test-ledger:
	go test -tags all -timeout 5m -run 'DiskUse|Model' ./dedup -rapid.checks 200

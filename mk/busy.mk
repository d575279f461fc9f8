# A real process whose handlers keep its one core busy. It runs apart from the tests that it would slow.

TEST_ALL += test-busy

.PHONY: test-busy
test-busy:
	go test -tags all -count 1 -timeout 12m -v ./node/busytest

# A million calls would take minutes under the race detector.
TEST_ALL += test-million
.PHONY: test-million
test-million:
	go test -tags all -run TestAMillionCalls ./node

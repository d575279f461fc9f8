# Takes each safeguard out in turn, and requires the simulation to notice.

.PHONY: test-mutants
TEST_ALL += test-mutants

test-mutants:
	go test -tags all -count 1 -v -run TestTheSimulationCatches ./node/simulation

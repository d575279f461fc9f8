# A seed takes five times as long under the race detector, so `go test -race`
# runs a few, and this runs the rest without it.

SEEDS ?= 300

.PHONY: test-simulation
test: test-simulation

test-simulation:
	go test -timeout 60m ./node/simulation -seeds $(SEEDS)

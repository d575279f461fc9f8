// Package simulation holds only tests. They run real nodes through a seeded
// storm of faults, in virtual time, and hold what the callers were told against
// what the handlers did and against the faults that could explain a failure.
//
//	make test-simulation SEEDS=10000
//	go test ./node/simulation -seed 1234 -count 20
//	go test ./node/simulation -with shared,steps
//
// A seed fixes the scenario, the work, the faults and the fate of packets, but not
// the order in which goroutines run, so a failure may take a few runs to come back.
package simulation

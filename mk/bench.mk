# bench/ is a module of its own, so that gRPC and NATS stay out of go.mod.
.PHONY: bench lint-bench test-bench
bench:
	cd bench && go run . $(ARGS)

LINT += lint-bench
lint-bench: $(GOLANGCI_LINT)
	cd bench && go vet ./... && $(GOLANGCI_LINT) run ./...

# One brief round, which checks every reply of every system and judges no speed.
TEST_ALL += test-bench
test-bench:
	cd bench && go run . -rounds 1 -cell 50ms calls streams

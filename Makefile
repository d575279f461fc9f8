# `make test` needs only Go. The fragments in mk/ add what needs more, and set it up.

TOOLS := $(CURDIR)/.tools
GOLANGCI_LINT := $(TOOLS)/bin/golangci-lint
GOLANGCI_LINT_VERSION := v2.16.0
TEST_ALL :=
LINT :=

# The race detector needs a C compiler, and Go turns cgo off where there is none.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race,$(warning cgo is off, so the race detector is too))

.PHONY: test test-all lint lint-go

test:
	go test $(RACE) -timeout 20m ./...

include mk/*.mk

test-all: test $(TEST_ALL)

lint: lint-go $(LINT)

lint-go: $(GOLANGCI_LINT)
	go vet -tags all ./...
	$(GOLANGCI_LINT) run ./...

$(GOLANGCI_LINT):
	GOBIN=$(TOOLS)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

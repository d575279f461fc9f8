# The Python and TypeScript implementations: under the conformance runner, and
# against each other and Go.

TEST_ALL += test-interop

.PHONY: test-interop
test-interop: setup-python setup-typescript
	go test -race -count 1 -tags all -run Language ./interop

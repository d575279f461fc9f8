# `go test` runs each fuzzer's seeds. This searches, one fuzzer at a time.

FUZZTIME ?= 2m

.PHONY: fuzz
fuzz:
	@git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		echo "$$name"; \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) "./$$(dirname $$file)" || exit 1; \
	done

# Static archives for each platform, with their checksums, in dist/.

VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

# The trace exporter brings in gRPC, whose debug page keeps the linker from dropping unused methods.
DIST_FLAGS = -trimpath -tags grpcnotrace -ldflags '-s -w -X main.version=$(VERSION)'

.PHONY: dist
dist:
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=wilco-$(VERSION)-$$os-$$arch; echo $$name; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build $(DIST_FLAGS) -o dist/$$name/ ./cmd/wilco; \
		cp LICENSE README.md dist/$$name; \
		(cd dist; if [ $$os = windows ]; then python3 -m zipfile -c $$name.zip $$name; else tar -czf $$name.tar.gz $$name; fi); \
		rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 wilco-* > SHA256SUMS

TEST_ALL += test-install
.PHONY: test-install
test-install:
	cmd/wilco/testdata/install.sh

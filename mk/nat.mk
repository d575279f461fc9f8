# Real processes behind NAT, in network namespaces. The tests use sudo unless they are root.

TEST_ALL += test-nat

.PHONY: test-nat nftables
test-nat: nftables
	go test -tags all -count 1 -parallel 16 -timeout 8m ./cmd/wilco/nattest

# Installs ip and nft unless they are there.
nftables:
	@export PATH=$$PATH:/usr/sbin; { command -v nft && command -v ip; } >/dev/null || { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && \
		$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends iproute2 nftables; }

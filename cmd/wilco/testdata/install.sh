#!/usr/bin/env bash
# Installs the committed tree outside the checkout, in each way that the docs
# give, and has each installation make a call.
set -euo pipefail
checkout=$(git rev-parse --show-toplevel)
work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$work"' EXIT

main_job() {
	local wilco=$1 homes peer
	homes=$(mktemp -d -p "$work")
	exec 3< <(exec "$wilco" serve --home "$homes/b" --listen 127.0.0.1:0 --exec upper='tr a-z A-Z' --allow "$("$wilco" id --home "$homes/a")")
	server=$!
	read -r -t 60 _ _ peer <&3
	[ "$("$wilco" call --home "$homes/a" "$peer" upper hello)" = HELLO ]
	kill "$server"
	cat <&3 >/dev/null
	server=
	"$wilco" version
}

git clone --quiet "file://$checkout" "$work/wilco"
cd "$work/wilco"

# The flags of a release throughout, so that one compilation serves all three.
export CGO_ENABLED=0 GOFLAGS="${GOFLAGS:-} -trimpath -tags=grpcnotrace"

echo "go install, from a git URL"
GOBIN=$work/bin go install ./cmd/wilco
main_job "$work/bin/wilco"

echo "an archive"
make --no-print-directory dist PLATFORMS="$(go env GOOS)/$(go env GOARCH)" >/dev/null
(cd dist && shasum -a 256 -c SHA256SUMS && tar -xzf wilco-*.tar.gz -C "$work")
main_job "$work"/wilco-*/wilco

echo "node, in a new module"
mkdir "$work/agent"
cd "$work/agent"
sed -n '/^go mod init/,/^go run/p' ../wilco/docs/go.md >steps.sh
[ "$(sh -e steps.sh)" = $'receipt 1 for 10 EUR\nreceipt 1 for 10 EUR' ]
printf 'package main\nimport _ "github.com/wilco-p2p/wilco/node/monitor"\n' >monitor.go
go mod tidy
go build .
if go list -deps github.com/wilco-p2p/wilco/node | grep -E 'pgx|modelcontextprotocol|otel/exporters|cobra'; then
	echo "importing node alone links the packages above" >&2
	exit 1
fi
echo "3 passed, 0 failed"

#!/usr/bin/env bash
# Checks tests/clients, and builds it and its tests into $1/bin.
set -euo pipefail
tools=$1
cd "$(dirname "$0")/../../clients"
export CGO_ENABLED=0

gofmt -d . | diff /dev/null -
go vet .
go build -buildvcs=false -o "$tools/bin/go-client" .
go test -buildvcs=false -c -o "$tools/bin/go-client-tests" .

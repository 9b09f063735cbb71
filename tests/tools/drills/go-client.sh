#!/usr/bin/env bash
# Lints the Go program in tests/clients, and builds the program and its test binary into $1/bin.
set -euo pipefail
tools=$1
cd "$(dirname "$0")/../../clients"
export CGO_ENABLED=0

gofmt -d . | diff /dev/null -
go vet .
go build -buildvcs=false -o "$tools/bin/go-client" .
go test -buildvcs=false -c -o "$tools/bin/go-client-tests" .

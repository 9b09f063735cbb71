#!/usr/bin/env bash
# Lints the Go program in tests/clients/contiv, and builds it into $1/bin. The program is a separate Go module
# because it needs etcd 3.5's client library.
set -euo pipefail
tools=$1
cd "$(dirname "$0")/../../clients/contiv"
export CGO_ENABLED=0

gofmt -d . | diff /dev/null -
go vet .
go build -buildvcs=false -o "$tools/bin/contiv-client" .

#!/usr/bin/env bash
# Downloads each etcd release that is given as an argument, such as 3.7.2, into build/etcd/<release>.
set -euo pipefail

for version; do
  release=https://github.com/etcd-io/etcd/releases/download/v$version
  archive=etcd-v$version-linux-amd64.tar.gz
  mkdir -p "build/etcd/$version"
  (
    cd "build/etcd/$version"
    curl --fail --silent --show-error --location --retry 3 --remote-name-all "$release/$archive" "$release/SHA256SUMS"
    sha256sum --check --ignore-missing SHA256SUMS
    tar --extract --file "$archive" --strip-components=1 --no-same-owner
  )
done

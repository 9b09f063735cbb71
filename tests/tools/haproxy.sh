#!/usr/bin/env bash
# Unpacks Debian's HAProxy package under $1, with any libraries that it needs and the system lacks. Nothing is
# installed system-wide.
set -euo pipefail
tools=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$work"/{lists,cache/archives}/partial "$tools/bin"
apt=(apt-get -qq -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1
  -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work/cache")
"${apt[@]}" update
"${apt[@]}" install --download-only --reinstall --no-install-recommends haproxy
for package in "$work"/cache/archives/*.deb; do dpkg-deb -x "$package" "$tools/haproxy"; done
cat >"$tools/bin/haproxy" <<'WRAPPER'
#!/bin/sh
root=$(dirname "$0")/../haproxy/usr
LD_LIBRARY_PATH=$root/lib/$(uname -m)-linux-gnu exec "$root/sbin/haproxy" "$@"
WRAPPER
chmod +x "$tools/bin/haproxy"

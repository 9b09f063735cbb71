#!/bin/sh
# Runs Node with V8 flags that suit a synth. NODE_OPTIONS accepts neither flag.
#
# --single-threaded-gc: CDK's template validator is WebAssembly, and grows its memory in many small steps.
# Each step starts a garbage collection unless one is already running. With background threads, collections
# finish sooner, so V8 runs hundreds of times as many.
#
# --wasm-tiering-budget: by default, V8 spends time optimizing validator functions that run too briefly to
# benefit. A larger budget makes V8 optimize only the busiest functions.
flags="--single-threaded-gc --wasm-tiering-budget=200000000"

# Run without the flags if this Node rejects them. Any V8 release may remove a flag, and Node does not start
# with an unknown flag.
node $flags --version >/dev/null 2>&1 || flags=
exec node $flags "$@"

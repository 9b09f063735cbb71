#!/bin/sh
# Runs Node with V8 flags that suit a synth. NODE_OPTIONS accepts neither flag.
#
# CDK's template validator is WebAssembly, and grows its memory in many small steps. Each step starts a
# garbage collection unless one is under way, so helper threads only make V8 collect hundreds of times more.
# V8 also optimizes much of the validator that runs too briefly to repay it. A larger budget limits that work
# to the busiest functions.
flags="--single-threaded-gc --wasm-tiering-budget=200000000"

# V8 may drop a flag in any release, and Node does not start with a flag that it does not know.
node $flags --version >/dev/null 2>&1 || flags=
exec node $flags "$@"

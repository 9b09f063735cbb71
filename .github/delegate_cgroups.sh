#!/usr/bin/env bash
# For a job's privileged container only: lets the test bed limit each task's CPU and memory.
# cgroup v2 enables controllers only for the children of a group that holds no process.
set -euo pipefail
cd /sys/fs/cgroup

mkdir -p init
mapfile -t processes <cgroup.procs
for process in "${processes[@]}"; do
  echo "$process" >init/cgroup.procs || test ! -e "/proc/$process"
done
echo "+cpu +memory" >cgroup.subtree_control

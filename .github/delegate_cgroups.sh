#!/usr/bin/env bash
# Enables the cgroup controllers with which the test bed limits each task's CPU and memory. Run this script
# only in a CI job's privileged container.
set -euo pipefail
cd /sys/fs/cgroup

# Move every process into a child cgroup, because cgroup v2 can enable controllers for a group's children only
# while the group itself holds no process.
mkdir -p init
mapfile -t processes <cgroup.procs
for process in "${processes[@]}"; do
  echo "$process" >init/cgroup.procs || test ! -e "/proc/$process"
done
echo "+cpu +memory" >cgroup.subtree_control

#!/usr/bin/env bash
# PID 1 of a test node, in new namespaces. It runs the user data, then containerd and the kubelet.
set -euo pipefail
folder=$1 name=$2
shift 2
cd "$folder"
hostname "$name"

mkdir -p etc work lib log sysctl
mount -t overlay overlay -o "lowerdir=/etc,upperdir=$folder/etc,workdir=$folder/work" /etc
mount --bind lib /var/lib
mount --bind log /var/log
mount -t tmpfs tmpfs /run
umount --recursive /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
rm -f /etc/machine-id /etc/resolv.conf
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
touch /etc/resolv.conf

# The kubelet would change these kernel settings, which are shared with the host. Cover each setting with a
# file that already holds the kubelet's value, so that the host is left alone.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=sysctl/$(basename "${setting%=*}")
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

mkdir -p /etc/cni/net.d
rm -f /etc/cni/net.d/*
echo '{"cniVersion": "0.3.1", "name": "lo", "plugins": [{"type": "loopback"}]}' >/etc/cni/net.d/lo.conflist
cat >containerd.toml <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:latest"
restrict_oom_score_adj = true
disable_cgroup = true
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
TOML

echo isolated
read -r _ # Wait until `Node.boot` has connected this node to the network.
exec >node.log 2>&1
bash user-data.sh
containerd --config containerd.toml &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
"$@" &
wait -n

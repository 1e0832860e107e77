#!/usr/bin/env bash
# A pretend machine's first process, in fresh namespaces: `boot.sh NAME DISK PACKAGES [SHARED]`.
set -euo pipefail
[[ $$ == 1 ]] || { echo "Run scripts/pretend_cluster/run.sh instead." >&2 && exit 2; }
name=$1 disk=$2 packages=$3 shared=${4:-}

echo "$name" >/proc/sys/kernel/hostname
# All that is the machine's own lies under /run, since mounting over /home or /root could hide Python itself.
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mkdir /run/{home,packages,ssh,sshd}
mount --bind "$disk/home" /run/home
mount --bind "$disk/ssh" /run/ssh
mount --bind -o ro "$packages" /run/packages
if [[ $shared ]]; then
    mkdir /run/shared
    mount --bind "$shared" /run/shared
fi
mount --bind "$disk/passwd" /etc/passwd
mount --bind "$disk/hosts" /etc/hosts
mount --bind "$disk/tmp" /tmp
cd /

ip link set lo up
if [[ $shared ]]; then
    "$(command -v sshd)" -f /run/ssh/sshd_config -E /run/ssh/log
fi
echo up
sleep infinity &
wait 2>/dev/null # and meanwhile reap orphans

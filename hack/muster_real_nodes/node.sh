#!/bin/sh
# Furnishes a node's new namespaces, and keeps them alive.
# Arguments: its name, its folder, and MOUNT_POINT:CONTROLLERS for each cgroup hierarchy.
set -eu
hostname "$1"
folder=$2
shift 2

for path in /run /var/lib /var/log; do mount -t tmpfs tmpfs $path; done
for name in containerd kubelet; do
    mkdir "$folder/$name" /var/lib/$name
    mount --bind "$folder/$name" /var/lib/$name
done

# Control groups that begin at its own.
umount --recursive /sys/fs/cgroup
mount -t tmpfs tmpfs /sys/fs/cgroup
for hierarchy in "$@"; do
    path=${hierarchy%:*} controllers=${hierarchy#*:}
    mkdir -p "$path"
    if [ -z "$controllers" ]; then
        mount -t cgroup2 cgroup2 "$path"
    else
        mount -t cgroup -o "$controllers" cgroup "$path"
    fi
    case $controllers in
    *,*) for one in $(echo "$controllers" | tr , ' '); do ln -s "$path" "/sys/fs/cgroup/$one"; done ;;
    esac
done
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    mkdir /sys/fs/cgroup/daemons
    echo 0 >/sys/fs/cgroup/daemons/cgroup.procs
    sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi

# The kubelet insists on these settings of the whole kernel. It is shown files that hold them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done

mount --make-rshared /
touch "$folder/furnished"
exec sleep infinity

#!/bin/sh
# The first process of the cluster's namespaces. Arguments: the one writable folder, and a command.
set -eu
folder=$1
shift
mount --bind "$folder" "$folder"
mount -o remount,bind,ro /
# Hides the machine's own sockets. The file tells `enter` that it is inside already.
mount -t tmpfs tmpfs /run
touch /run/muster-real-nodes
export TMPDIR=/run
# These namespaces have no link to any other network, so no packet can leave them.
ip link set lo up
echo 1 >/proc/sys/net/ipv4/ip_forward
# Not exec: this shell reaps the containers' shims, and all of them end when it does.
"$@"

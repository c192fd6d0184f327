#!/bin/sh
# container.sh SIM NAME: in new mount and PID namespaces, run a job called NAME on a root file
# system of its own, which has its own copy of the libraries in /opt/NAME.
set -eu
mount -t tmpfs -o mode=755 root /var/tmp
cd /var/tmp
mkdir -p usr old "opt/$2"
mount --rbind /usr usr
ln -s usr/lib usr/lib64 .
cp "$1"/lib*.so* "opt/$2"
cp "$1/workload" "opt/$2/$2"
pivot_root . old
LD_LIBRARY_PATH="/opt/$2" exec "/opt/$2/$2" blocking

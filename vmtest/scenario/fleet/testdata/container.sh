#!/bin/sh
# container.sh MOUNTS CAPABILITIES COMMAND...: in new namespaces, set up what a container runtime
# would, and run the command. MOUNTS is a list of SOURCE:TARGET:MODE. The image is the host's /usr.
set -eu
mounts=$1 capabilities=$2
shift 2
mount -t tmpfs -o mode=755 root /var/tmp
cd /var/tmp
mkdir -p usr proc sys dev old
ln -s usr/bin usr/lib usr/lib64 .
cp "$(command -v stoker)" .
mount -o bind,ro /usr usr
mount -t proc proc proc
mount -o bind,ro proc/sys proc/sys
mount -o bind,ro /sys sys
mount -t tmpfs dev dev
mknod -m 666 dev/null c 1 3
for mount in $mounts; do
	IFS=: read -r source target mode <<-EOF
		$mount
	EOF
	mount -o "bind,$mode,X-mount.mkdir" "$source" ".$target"
done
pivot_root . old
umount --lazy /old
mount -o remount,bind,ro /
PATH=/:/usr/bin exec setpriv --no-new-privs --inh-caps=-all "--bounding-set=-all$capabilities" "$@"

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const unit = `[Unit]
Wants=multi-user.target dbus.service systemd-journald.service
After=multi-user.target dbus.service systemd-journald.service
FailureAction=reboot-immediate

[Service]
ExecStart=` + self + ` run
StandardError=kmsg
TasksMax=infinity
LimitNOFILE=524288
OOMPolicy=continue
IgnoreSIGPIPE=no
`

// becomeSystemd boots systemd with the journal and D-Bus, and none of the host's services.
func becomeSystemd() error {
	const lib = "/usr/lib/systemd"
	hidden, err := filepath.Glob(lib + "/system/*.target.wants")
	for _, dir := range append(hidden, lib+"/system-generators") {
		err = errors.Join(err, tmpfs(dir, "755"))
	}
	if err := errors.Join(err,
		replace("/etc/machine-id", "0123456789abcdef0123456789abcdef\n"),
		replace("/etc/fstab", ""),
		os.MkdirAll("/run/systemd/system", 0o755),
		replace("/run/systemd/system/vmtest.service", unit),
	); err != nil {
		return err
	}
	argv := []string{lib + "/systemd", "--unit=vmtest.service", "--show-status=no"}
	env := []string{"container="} // or the host's /.dockerenv would make this a container to systemd
	return fmt.Errorf("start systemd: %w", unix.Exec(argv[0], argv, env))
}

// Command vmrun runs a host program in a guest that has sched_ext, with stoker on its PATH.
//
//	go run ./vmtest/cmd/vmrun -kernel 7.3 -- uname -r
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"stoker/vmtest"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "vmrun:", err)
		os.Exit(1)
	}
}

func run() error {
	var g vmtest.Guest
	flag.StringVar(&g.Kernel, "kernel", "", `a series such as 7.3, "stock", or a file (default $VMTEST_KERNEL, else 6.18)`)
	flag.BoolVar(&g.Systemd, "systemd", false, "boot systemd as PID 1")
	flag.IntVar(&g.Sockets, "sockets", 0, "CPU sockets")
	flag.IntVar(&g.Cores, "cores", 0, "cores in a socket")
	flag.IntVar(&g.Threads, "threads", 0, "threads in a core")
	flag.BoolVar(&g.NUMA, "numa", false, "a NUMA node for each socket")
	flag.IntVar(&g.MemoryMiB, "memory", 0, "memory in MiB (default 2048)")
	flag.DurationVar(&g.Timeout, "timeout", 0, "time limit (default 10m)")
	cmdline := flag.String("append", "", "more kernel parameters")
	flag.Parse()
	if flag.NArg() == 0 {
		return errors.New("no command; usage: vmrun [flags] -- CMD [ARG...]")
	}
	g.Cmdline = strings.Fields(*cmdline)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return vmtest.Exec(ctx, g, flag.Args(), os.Stdout)
}

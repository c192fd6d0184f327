package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the Makefile. A plain "go build" leaves what the toolchain recorded.
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

type versionReport struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func versionCommand() *cobra.Command {
	return reading(&cobra.Command{Use: "version", Short: "Print the version", Args: arguments(0, 0)},
		func(*cobra.Command, []string) (versionReport, error) {
			return versionReport{buildVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}, nil
		},
		func(r versionReport) [][]string {
			return [][]string{{fmt.Sprintf("stoker %s (%s, %s)", r.Version, r.Go, r.Platform)}}
		})
}

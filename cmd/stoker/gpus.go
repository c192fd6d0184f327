package main

import (
	"github.com/spf13/cobra"

	"stoker/internal/control"
)

func gpusCommand() *cobra.Command {
	return group("gpus", "Manage stoker's use of the GPUs",
		action("release", "Let go of NVML, so that a GPU can be reset or its MIG mode changed", control.ReleaseGPUs),
		action("resume", "Poll NVML again after a release", control.ResumeGPUs),
	)
}

// action returns a command that takes nothing and prints nothing.
func action(name, short string, route control.Route[control.None, control.None]) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := call(cmd, route, control.None{})
			return err
		},
	}
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"stoker/internal/api"
	"stoker/internal/diag/chrometrace"
	"stoker/internal/terminal"
)

func traceCommand() *cobra.Command {
	var request api.TraceRequest
	var path string
	cmd := &cobra.Command{
		Use:   "trace -o FILE",
		Short: "Record a timeline of threads, syncs and waits for Perfetto",
		Long: "Record a timeline of GPU jobs' threads, their waits, and every CPU, in the Chrome trace\n" +
			"format that Perfetto opens. Ctrl-C ends it early and keeps what was recorded. Root only.",
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if path == "" {
				return withUsageHint(cmd, errors.New("name the file to write with -o"))
			}
			if err := request.Check(); err != nil {
				return err
			}
			spans, dropped, err := recordTrace(cmd.Context(), request, path)
			if spans > 0 || err == nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "%s: %d events, %d dropped\n", terminal.Escape(path), spans, dropped)
			}
			return err
		},
	}
	cmd.Flags().DurationVar(&request.Duration, "duration", 5*time.Second, "how long to record")
	cmd.Flags().StringVarP(&path, "output", "o", "", "write the trace to this `file`; - for standard output")
	return cmd
}

// recordTrace opens the file only when the daemon has begun, so a refusal leaves an older trace alone.
func recordTrace(ctx context.Context, request api.TraceRequest, path string) (spans int, dropped uint64, err error) {
	var file *os.File
	var trace *chrometrace.Writer
	err = api.Trace.Call(ctx, socketPath, request, func(chunk api.TraceChunk) (err error) {
		if file == nil {
			if file, err = createPrivate(path); err != nil {
				return err
			}
			trace = chrometrace.NewWriter(file)
		}
		dropped = chunk.Dropped
		for _, span := range chunk.Spans {
			if err := trace.Add(span); err != nil {
				return err
			}
		}
		return nil
	})
	if trace == nil {
		return 0, 0, err
	}
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	return trace.Spans, dropped, cmp.Or(err, trace.Close(dropped), file.Close())
}

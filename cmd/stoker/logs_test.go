package main

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"stoker/internal/control"
)

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) { f(data); return len(data), nil }

func TestFollowingOutlastsARestartBetweenTwoChunks(t *testing.T) {
	defer func(path string) { socketPath = path }(socketPath)
	socketPath = filepath.Join(t.TempDir(), "sock")
	serve := func(ctx context.Context, path string) {
		server := control.NewServer()
		control.ReadLog.Handle(server, func(_ context.Context, r control.LogRequest) (control.LogChunk, error) {
			return control.LogChunk{Offset: r.Offset, Data: []byte("ab")[r.Offset:min(2, r.Offset+1)]}, nil
		})
		if socket, err := control.Listen(path); err == nil {
			go func() { _ = server.Serve(ctx, socket) }()
		}
	}
	cmd := &cobra.Command{}
	cmd.SetContext(t.Context())
	if err := copyLog(cmd, 1, true); !errors.Is(err, control.ErrNotRunning) {
		t.Fatalf("with no daemon from the start: %v", err)
	}

	serve(t.Context(), socketPath)
	var got string
	cmd.SetOut(writerFunc(func(data []byte) {
		if got += string(data); got == "a" {
			next := filepath.Join(filepath.Dir(socketPath), "next")
			socketPath = next
			time.AfterFunc(200*time.Millisecond, func() { serve(t.Context(), next) })
		}
	}))
	if err := copyLog(cmd, 1, true); err != nil || got != "ab" {
		t.Errorf("got %q (%v)", got, err)
	}
}

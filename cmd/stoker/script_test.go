package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"stoker/internal/control"
)

const scriptSocket = "stoker.sock"

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"stoker": func() {
		socketPath = scriptSocket
		main()
	}})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"daemon": serveFiles},
	})
}

// serveFiles stands in for the daemon. For the route /v1/NAME it saves the request in the file
// NAME.request, and replies with NAME.json.
func serveFiles(ts *testscript.TestScript, _ bool, _ []string) {
	server := control.NewServer()
	for _, path := range []string{control.GetStatus.Path, control.ListTasks.Path, control.UpdateTask.Path, control.SetMode.Path} {
		file := ts.MkAbs(filepath.Base(path))
		route := control.Route[json.RawMessage, json.RawMessage]{Path: path}
		route.Handle(server, func(_ context.Context, request json.RawMessage) (json.RawMessage, error) {
			if err := os.WriteFile(file+".request", request, 0o644); err != nil {
				return nil, err
			}
			return os.ReadFile(file + ".json")
		})
	}
	socket, err := control.Listen(ts.MkAbs(scriptSocket))
	ts.Check(err)
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- server.Serve(ctx, socket) }()
	ts.Defer(func() {
		stop()
		ts.Check(<-done)
	})
}

package api

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"sync"
)

// Root's connections count towards neither limit, so users cannot lock it out.
const (
	maxConnsPerUser = 128
	maxConns        = 2048
)

// Caller is the process at the other end, as it was when it connected.
type Caller struct {
	PID      int32
	UID, GID uint32
	// Groups are its supplementary groups.
	Groups []uint32
}

// Stranger returns a caller who owns nothing.
func Stranger() Caller { return Caller{UID: math.MaxUint32, GID: math.MaxUint32} }

// IsRoot reports whether the caller may see and change everything.
func (c Caller) IsRoot() bool { return c.UID == 0 }

// MaySee reports whether the caller may see what belongs to a user.
func (c Caller) MaySee(uid uint32) bool { return c.IsRoot() || c.UID == uid }

type callerKey struct{}

// WithCaller returns the context of a request by a caller.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns who made the request. Outside one it returns a stranger.
func CallerOf(ctx context.Context) Caller {
	if caller, ok := ctx.Value(callerKey{}).(Caller); ok {
		return caller
	}
	return Stranger()
}

// Listen opens the socket to every user, in place of any that a dead daemon left.
func Listen(path string) (net.Listener, error) {
	// It gets its name last, or a user who is waiting for it could be denied under the umask's mode.
	draft := path + "~"
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("replace the control socket: %w", err)
	}
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: draft})
	if err != nil {
		return nil, fmt.Errorf("open the control socket: %w", err)
	}
	if err = os.Chmod(draft, 0o666); err == nil { //nolint:gosec // each route checks who is calling
		err = os.Rename(draft, path)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the control socket to users: %w", err), socket.Close())
	}
	socket.SetUnlinkOnClose(false)
	unlink := sync.OnceFunc(func() { _ = os.Remove(path) }) // Clients take a dead socket for none.
	return &listener{UnixListener: socket, unlink: unlink, peerOf: PeerOf, open: map[uint32]int{}}, nil
}

type listener struct {
	*net.UnixListener
	unlink func()
	peerOf func(*net.UnixConn) (Caller, error)

	mu    sync.Mutex
	open  map[uint32]int
	total int
}

func (l *listener) Close() error {
	l.unlink()
	return l.UnixListener.Close()
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		caller, err := l.peerOf(conn)
		if err == nil && l.count(caller, +1) {
			return &peerConn{Conn: conn, caller: caller, release: sync.OnceFunc(func() { l.count(caller, -1) })}, nil
		}
		_ = conn.Close()
	}
}

// count adds to the caller's connections, unless that would pass a limit.
func (l *listener) count(caller Caller, n int) bool {
	if caller.IsRoot() {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[caller.UID]+n > maxConnsPerUser || l.total+n > maxConns {
		return false
	}
	l.total += n
	if l.open[caller.UID] += n; l.open[caller.UID] == 0 {
		delete(l.open, caller.UID)
	}
	return true
}

type peerConn struct {
	net.Conn
	caller  Caller
	release func()
}

func (c *peerConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// Package cluster runs real masters, workers and commands as processes on loopback, for tests, the storm and the
// benchmark. What cannot be done fails the T, so nothing here returns an error.
package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Patience bounds every wait. It is far more than a healthy cluster needs, even on a loaded machine.
const Patience = 2 * time.Minute

// T is the part of *testing.T that this package uses. A command gets one from Main.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Must unwraps a result, as in Must(os.ReadFile(path))(t).
func Must[V any](value V, err error) func(T) V {
	return func(t T) V {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Check ends the test unless err is nil.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Await polls until done, and ends the test if that takes longer than Patience.
func Await(t T, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(min(max(time.Since(began)/10, 2*time.Millisecond), 100*time.Millisecond)) {
		if time.Since(began) > Patience {
			t.Fatalf("waited %v in vain for %s", Patience, what)
		}
	}
}

// Need returns the path of an outside program, or calls Lacks.
func Need(t T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Lacks(t, program)
	}
	return path
}

// Lacks skips a test for want of something outside the project. With CI=true, where all is installed, it fails it.
func Lacks(t T, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing: install it in .ci/run", what)
	}
	t.Skipf("needs %s", what)
}

// Main gives a command a T. When run returns, what it started is stopped. If it has failed, the process exits with 1.
func Main(run func(T)) {
	c := &command{}
	run(c)
	c.finish()
}

type command struct {
	failed   atomic.Bool
	mu       sync.Mutex
	cleanups []func()
}

func (*command) Helper()                         {}
func (*command) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (c *command) Failed() bool                  { return c.failed.Load() }

func (c *command) Errorf(format string, args ...any) {
	c.failed.Store(true)
	c.Logf(format, args...)
}

func (c *command) Fatalf(format string, args ...any) {
	c.Errorf(format, args...)
	c.finish()
}

func (c *command) Skipf(format string, args ...any) { c.Fatalf(format, args...) }

func (c *command) Cleanup(cleanup func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleanups = append(c.cleanups, cleanup)
}

func (c *command) finish() {
	c.mu.Lock()
	cleanups := c.cleanups
	c.cleanups = nil
	c.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	if c.Failed() {
		os.Exit(1)
	}
}

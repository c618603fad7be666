package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Process is a program that was started in a sandbox.
type Process struct {
	t              T
	command        *exec.Cmd
	stdout, stderr string // the files that take them
	exited         chan struct{}
}

// Result is how a process ended.
type Result struct {
	// Code is the exit code, or 128 plus the signal.
	Code           int
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d\nstdout: %s\nstderr: %s", r.Code, tail(r.Stdout), tail(r.Stderr))
}

// Launch starts a command, and keeps those of its outputs that go nowhere else. They go to files, so that a
// descendant which holds them open cannot hold up Wait.
func (s *Sandbox) Launch(command *exec.Cmd) *Process {
	s.t.Helper()
	Check(s.t, os.MkdirAll(s.Path(".output"), 0o755))
	stdout, stderr := Must(os.CreateTemp(s.Path(".output"), ""))(s.t), Must(os.CreateTemp(s.Path(".output"), ""))(s.t)
	defer stdout.Close()
	defer stderr.Close()
	if command.Stdout == nil {
		command.Stdout = stdout
	}
	if command.Stderr == nil {
		command.Stderr = stderr
	}
	Check(s.t, command.Start())
	p := &Process{t: s.t, command: command, stdout: stdout.Name(), stderr: stderr.Name(), exited: make(chan struct{})}
	go func() {
		_ = command.Wait() // Wait gives the exit code
		close(p.exited)
	}()
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.command.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Check(p.t, err)
	}
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return string(Must(os.ReadFile(p.stdout))(p.t)) }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return string(Must(os.ReadFile(p.stderr))(p.t)) }

// Wait waits for the process to end, for at most Patience.
func (p *Process) Wait() Result {
	p.t.Helper()
	return p.WaitUpTo(Patience)
}

// WaitUpTo is Wait for work that is long by design.
func (p *Process) WaitUpTo(patience time.Duration) Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%q has not ended after %v\nstdout: %s\nstderr: %s", p.command.Args, patience, tail(p.Stdout()), tail(p.Stderr()))
	}
	status := p.command.ProcessState.Sys().(syscall.WaitStatus)
	result := Result{Code: status.ExitStatus(), Stdout: p.Stdout(), Stderr: p.Stderr()}
	if status.Signaled() {
		result.Code = 128 + int(status.Signal())
	}
	return result
}

// Succeed waits, requires the exit code 0, and returns the output without the last line's end.
func (p *Process) Succeed() string {
	p.t.Helper()
	result := p.Wait()
	if result.Code != 0 {
		p.t.Fatalf("%q: %v", p.command.Args, result)
	}
	return strings.TrimSuffix(result.Stdout, "\n")
}

func tail(text string) string {
	const most = 40
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-most):], "\n")
}

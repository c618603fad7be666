//go:build linux

// Package process starts the processes of attempts, signals them, and sees that none outlives its attempt (F5).
package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/units"
	"github.com/stoker/stoker/worker/internal/cgroup"
	"github.com/stoker/stoker/worker/internal/output"
	"github.com/stoker/stoker/worker/tasktracker"
)

// Options configures a Runner.
type Options struct {
	Node       ids.Node
	Brand      Brand
	ScratchDir string
	Datasets   map[string]string
	GPUs       []string
	Accounts   Policy
	Cgroups    *cgroup.Tree // nil: none
	Output     *output.Store
	Log        hclog.Logger
	// Exited is called once for each Launch, with no lock held.
	Exited func(ids.Serial, tasktracker.Exit)
}

// Runner runs attempts with three goroutines, however many there are: one launches, one reaps and one sweeps.
// It collects every child of this process, so there can be only one Runner, and nothing else may wait for a child.
type Runner struct {
	Options
	scratch  *scratch
	watchdog *os.File // the pipe whose closing sets it off

	// forking is held from a fork until the child is in byPID, so that the reaper never takes it for an orphan.
	forking sync.Mutex

	mu       sync.Mutex
	byTicket map[ids.Serial]*task
	byNumber map[uint32]*task
	byPID    map[int]*task
	toLaunch []*task
	number   uint32
	freeGPUs []string
	strays   bool // an attempt has ended since the last sweep

	launchDue, sweepDue, sweeperNeeded, childBorn wakeup
	closed                                        chan struct{}
	goroutines                                    sync.WaitGroup
}

// task is an attempt from Launch until Exited.
type task struct {
	*tasktracker.Attempt
	number uint32 // its part of the brand
	gpus   []string

	// The launcher sets these before the task is in byPID.
	uid     uint32
	files   taskFiles
	cgroup  *cgroup.Group
	capture *capture

	// Runner.mu guards the rest.
	pid     int // 0 before the launch and after the main process is reaped
	group   int // 0 before the launch and once the process group is empty, since its id may then be reused
	signals []tasktracker.Signal
	ending  bool
	killed  bool
	reaped  bool
	peak    units.Bytes
	tooBig  bool
	exit    tasktracker.Exit
}

// wakeup merges calls for one goroutine's attention.
type wakeup chan struct{}

func (w wakeup) send() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// Start makes this process the reaper of all its descendants, and starts the watchdog.
func Start(options Options) (*Runner, error) {
	if err := prepareToParent(); err != nil {
		return nil, err
	}
	r := &Runner{
		Options:  options,
		byTicket: map[ids.Serial]*task{}, byNumber: map[uint32]*task{}, byPID: map[int]*task{},
		freeGPUs:  append([]string(nil), options.GPUs...),
		launchDue: make(wakeup, 1), sweepDue: make(wakeup, 1), sweeperNeeded: make(wakeup, 1), childBorn: make(wakeup, 1),
		closed: make(chan struct{}),
	}
	launcher, err := newLauncher(r)
	if err != nil {
		return nil, err
	}
	if r.scratch, err = openScratch(options.ScratchDir, options.Log); err != nil {
		return nil, err
	}
	if r.watchdog, err = startWatchdog(options.Brand, options.Cgroups); err != nil {
		return nil, err
	}
	// The launcher and the reaper each keep one of the runtime's processors while they wait in the kernel. Without
	// spare ones, heartbeats wait behind them, and the runtime spends a twentieth of the machine taking them back.
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	r.goroutines.Go(launcher.run)
	r.goroutines.Go(r.reap)
	r.goroutines.Go(r.sweepWhileBusy)
	return r, nil
}

func prepareToParent() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("cannot become the reaper of tasks' orphans: %w", err)
	}
	// Tasks inherit neither the descriptors that the worker was started with (on Linux 5.11 or later), nor the
	// signals that nohup or a shell made it ignore.
	_ = unix.CloseRange(3, ^uint(0), unix.CLOSE_RANGE_CLOEXEC)
	for _, ignorable := range []os.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(ignorable) {
			signal.Notify(make(chan os.Signal, 1), ignorable)
		}
	}
	return nil
}

// Close kills whatever still runs, and waits a moment for it to go.
func (r *Runner) Close() {
	close(r.closed)
	r.watchdog.Close()
	done := make(chan struct{})
	go func() {
		r.goroutines.Wait()
		r.scratch.close()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(5 * time.Second):
		r.Log.Warn("some processes or scratch files are not gone yet: a file system may be hanging")
	}
}

// Launch starts attempts in order. It does not wait.
func (r *Runner) Launch(attempts []*tasktracker.Attempt) {
	if len(attempts) == 0 {
		return
	}
	r.mu.Lock()
	for _, attempt := range attempts {
		r.number++
		t := &task{Attempt: attempt, number: r.number, gpus: r.takeGPUs(attempt)}
		r.byTicket[t.Ticket], r.byNumber[t.number] = t, t
		r.toLaunch = append(r.toLaunch, t)
	}
	r.mu.Unlock()
	r.launchDue.send()
	r.sweeperNeeded.send()
}

// Signal signals attempts. It does not wait.
func (r *Runner) Signal(signals []tasktracker.Signal) {
	if len(signals) == 0 {
		return
	}
	r.mu.Lock()
	for _, signal := range signals {
		if t := r.byTicket[signal.Ticket]; t != nil {
			t.signals = append(t.signals, signal)
			t.ending = t.ending || signal.Ending
		}
	}
	r.mu.Unlock()
	r.sweepDue.send()
}

func (r *Runner) reap() {
	for {
		var status syscall.WaitStatus
		var usage syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, 0, &usage)
		if errors.Is(err, unix.ECHILD) {
			select {
			case <-r.childBorn:
			case <-r.closed:
				return
			}
		}
		if err != nil {
			continue
		}
		if t := r.claim(pid); t != nil {
			r.mainExited(t, exitOf(status, &usage))
		}
	}
}

// claim returns the task whose main process this was, or nil for an orphan.
func (r *Runner) claim(pid int) *task {
	take := func() *task {
		r.mu.Lock()
		defer r.mu.Unlock()
		t := r.byPID[pid]
		if t != nil {
			t.pid = 0
			delete(r.byPID, pid)
		}
		return t
	}
	if t := take(); t != nil {
		return t
	}
	r.forking.Lock()
	defer r.forking.Unlock()
	return take()
}

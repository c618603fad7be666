//go:build linux

package process

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stoker/stoker/common/resource"
	"github.com/stoker/stoker/common/units"
	"github.com/stoker/stoker/rpc/stokerv1"
	"github.com/stoker/stoker/worker/tasktracker"
)

func exitOf(status syscall.WaitStatus, usage *syscall.Rusage) tasktracker.Exit {
	exit := tasktracker.Exit{
		Cause:   stokerv1.Cause_CAUSE_EXITED,
		Code:    int32(status.ExitStatus()),
		CPUTime: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()),
	}
	if status.Signaled() {
		exit.Cause, exit.Code, exit.Signal = stokerv1.Cause_CAUSE_SIGNALED, 0, int32(status.Signal())
	}
	// A child's peak starts at the worker's own, so only a higher one says anything.
	var self syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &self) == nil && usage.Maxrss > self.Maxrss {
		exit.PeakMemory = units.Bytes(usage.Maxrss) * units.KiB
	}
	return exit
}

// mainExited ends an attempt, unless it was asked to end: then its other processes keep the rest of the grace
// period, and the sweeper finishes it when they are gone.
func (r *Runner) mainExited(t *task, exit tasktracker.Exit) {
	r.mu.Lock()
	t.exit = exit
	lingers, group := t.ending, t.group
	t.reaped = lingers
	if !lingers {
		t.group = 0
	}
	r.mu.Unlock()
	if lingers {
		r.sweepDue.send()
		return
	}
	_ = unix.Kill(-group, unix.SIGKILL)
	r.finish(t)
}

// finish releases all that a task had, and reports it. From here on, the sweeper kills what bears its brand.
func (r *Runner) finish(t *task) {
	r.mu.Lock()
	delete(r.byTicket, t.Ticket)
	delete(r.byNumber, t.number)
	r.freeGPUs = append(r.freeGPUs, t.gpus...)
	r.strays = true
	exit, tooBig := t.exit, t.tooBig
	exit.PeakMemory = max(exit.PeakMemory, t.peak)
	r.mu.Unlock()

	if t.cgroup != nil {
		usage := t.cgroup.Release()
		exit.CPUTime = max(exit.CPUTime, usage.CPUTime)
		exit.PeakMemory = max(exit.PeakMemory, usage.PeakMemory)
		tooBig = tooBig || usage.OutOfMemory
	}
	if tooBig {
		exit.Cause = stokerv1.Cause_CAUSE_MEMORY_LIMIT
		exit.Detail = fmt.Sprintf("it needed more than the %v of memory that it asked for", t.Resources.Memory)
	}
	if t.capture != nil {
		var err error
		if exit.OutputBytes, err = t.capture.close(); err != nil {
			r.Log.Error("cannot keep output", "task", t.Task, "error", err)
			exit.Detail = strings.TrimPrefix(fmt.Sprintf("%s; some output could not be kept: %v", exit.Detail, err), "; ")
		}
	}
	r.scratch.release(t.files, t.Job.Tasks > 1)
	r.Exited(t.Ticket, exit)
}

// takeGPUs gives out the devices that have been free longest. The tracker never asks for more than there are.
func (r *Runner) takeGPUs(attempt *tasktracker.Attempt) []string {
	count := attempt.Resources.Count(resource.GPU)
	taken := slices.Clone(r.freeGPUs[:count])
	r.freeGPUs = r.freeGPUs[count:]
	return taken
}

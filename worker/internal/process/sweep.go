//go:build linux

package process

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/stoker/stoker/rpc/stokerv1"
	"github.com/stoker/stoker/worker/tasktracker"
)

// A sweep reads all of /proc, so its pace follows its cost: routine sweeps take about a fiftieth of a CPU.
const (
	routinePause  = 250 * time.Millisecond
	routineFactor = 50
	// maxCost keeps a sweep that was held up on a loaded machine from putting off the next for long.
	maxCost = 40 * time.Millisecond
	// hurriedPause is the pace while an attempt that is ending waits for its last processes.
	hurriedPause  = 20 * time.Millisecond
	hurriedFactor = 5
)

// sweepWhileBusy does all that needs to find an attempt's processes: it delivers signals, kills strays and watches
// memory. With no task it sleeps.
func (r *Runner) sweepWhileBusy() {
	timer := time.NewTimer(routinePause)
	defer timer.Stop()
	var needed wakeup // nil while the timer runs
	var routineAt time.Time
	for {
		select {
		case <-r.closed:
			return
		case <-needed:
			needed = nil
			timer.Reset(routinePause)
			continue
		case <-r.sweepDue:
		case <-timer.C:
		}
		began := time.Now()
		routine := !began.Before(routineAt)
		hurry := r.sweep(routine)
		cost := min(time.Since(began), maxCost)
		if routine {
			routineAt = began.Add(max(routinePause, routineFactor*cost))
		}
		needed = nil
		switch {
		case hurry:
			timer.Reset(max(hurriedPause, hurriedFactor*cost))
		case r.busy():
			timer.Reset(time.Until(routineAt))
		default:
			timer.Stop()
			needed = r.sweeperNeeded
		}
	}
}

func (r *Runner) busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.strays || len(r.byTicket) > 0 || r.Cgroups != nil && r.Cgroups.Untidy() || r.scratch.untidy()
}

// sweep reports whether another should follow soon.
func (r *Runner) sweep(routine bool) (hurry bool) {
	// Only tasks that had started before the scan can be judged by it.
	var started []*task
	r.mu.Lock()
	r.strays = false
	for _, t := range r.byTicket {
		if t.pid != 0 || t.reaped {
			started = append(started, t)
		}
	}
	r.mu.Unlock()
	found, err := r.Brand.scan()
	if err != nil {
		r.Log.Error("cannot list processes", "error", err)
	}
	if routine {
		r.watchMemory(started, found)
		r.scratch.tidy()
		if r.Cgroups != nil {
			r.Cgroups.Tidy()
		}
	}

	var gone []*task
	r.mu.Lock()
	for number, pids := range found {
		if r.byNumber[number] == nil {
			signalEach(pids, unix.SIGKILL, func(int) bool { return true })
			r.strays, hurry = true, true // they may have forked meanwhile
		}
	}
	for _, t := range started {
		if r.byNumber[t.number] != t {
			continue
		}
		if t.reaped && t.group != 0 && unix.Kill(-t.group, 0) != nil {
			t.group = 0
		}
		t.deliverSignals(found[t.number])
		if t.reaped && t.group == 0 && len(found[t.number]) == 0 {
			gone = append(gone, t)
		} else if t.reaped || t.killed {
			hurry = true
		}
	}
	r.mu.Unlock()
	for _, t := range gone {
		r.finish(t)
	}
	return hurry
}

func (t *task) deliverSignals(pids []int) {
	for _, signal := range t.signals {
		t.killed = t.killed || signal.Ending && signal.Number == tasktracker.SIGKILL
		number := unix.Signal(signal.Number)
		switch signal.Target {
		case stokerv1.SignalTarget_SIGNAL_TARGET_MAIN:
			if t.pid != 0 {
				_ = unix.Kill(t.pid, number)
			}
		case stokerv1.SignalTarget_SIGNAL_TARGET_OTHERS:
			t.signalOutsideGroup(pids, number)
		default:
			t.signalAll(pids, number)
			if signal.Ending {
				t.signalAll(pids, unix.SIGCONT) // a stopped process could not act on it
			}
		}
	}
	t.signals = nil
	if t.killed {
		t.signalAll(pids, unix.SIGKILL)
	}
}

// signalAll signals each process once: the group in one call, which no fork can race, and then those outside it.
func (t *task) signalAll(pids []int, signal unix.Signal) {
	if t.group != 0 {
		_ = unix.Kill(-t.group, signal)
	}
	t.signalOutsideGroup(pids, signal)
}

func (t *task) signalOutsideGroup(pids []int, signal unix.Signal) {
	signalEach(pids, signal, func(pid int) bool {
		group, err := unix.Getpgid(pid)
		return err == nil && group != t.group
	})
}

func signalEach(pids []int, signal unix.Signal, wanted func(pid int) bool) {
	for _, pid := range pids {
		if wanted(pid) {
			_ = unix.Kill(pid, signal)
		}
	}
}

package faultsim

import (
	"slices"
	"time"

	"github.com/stoker/stoker/rpc/stokerv1"
	"github.com/stoker/stoker/worker/tasktracker"
)

const sigterm, sigkill = tasktracker.SIGTERM, tasktracker.SIGKILL

// process is an attempt as it really runs. What processes did is what the masters' records are judged by.
type process struct {
	*tasktracker.Attempt
	startedAt time.Duration
	// exit is nil while it runs, and if its worker died first.
	exit *tasktracker.Exit
	// ended says that its worker ended it, and stopping that the worker itself was stopping.
	ended, stopping bool
	signals         []int32
}

func (p *process) succeeded() bool {
	return p.exit != nil && p.exit.Cause == stokerv1.Cause_CAUSE_EXITED && p.exit.Code == 0 && !p.ended
}

func (k *worker) launch(attempt *tasktracker.Attempt) {
	k.logf("%s launches %v, ticket %d", k.name, attempt.Task, attempt.Ticket)
	p := &process{Attempt: attempt, startedAt: k.now}
	k.processes = append(k.processes, p)
	k.judge.launched(k, p)

	program := k.clients.programOf(attempt.Job.GetSpec())
	exit, length := tasktracker.Exit{Cause: stokerv1.Cause_CAUSE_EXITED}, program.length/2+k.upTo(program.length)
	switch {
	case k.now < k.brokenUntil:
		exit.Cause, length = stokerv1.Cause_CAUSE_NODE_FAULT, time.Millisecond
	case k.chance(program.failures):
		exit.Code = 1
	}
	k.later(length, func() { k.exit(p, exit) })
}

func (k *worker) exit(p *process, exit tasktracker.Exit) {
	if p.exit != nil {
		return
	}
	k.logf("%s: ticket %d exits, %v %d", k.name, p.Ticket, exit.Cause, exit.Code)
	p.exit = &exit
	k.processes = slices.DeleteFunc(k.processes, func(other *process) bool { return other == p })
	k.judge.exited(p)
	k.tracker.Exited(k.clock(), p.Ticket, exit)
	k.step()
}

func (k *worker) signal(signal tasktracker.Signal) {
	k.logf("%s: ticket %d gets signal %d", k.name, signal.Ticket, signal.Number)
	p := k.judge.tickets[signal.Ticket].process
	k.judge.signalled(k, p, signal.Number)
	p.signals = append(p.signals, signal.Number)
	if signal.Number != sigterm && signal.Number != sigkill {
		return
	}
	if !p.ended {
		p.ended, p.stopping = true, k.stopping
	}
	if signal.Number == sigkill || k.chance(70) {
		k.later(k.upTo(deathTime), func() { k.exit(p, tasktracker.Exit{Cause: stokerv1.Cause_CAUSE_SIGNALED, Signal: signal.Number}) })
	}
}

// deathTime is the longest that a process outlives a fatal signal.
const deathTime = 50 * time.Millisecond

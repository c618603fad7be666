package tasktracker

import (
	"time"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/resource"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// Signal numbers, as on Linux.
const (
	SIGKILL = 9
	SIGTERM = 15
)

// Signal is to be sent to a launched attempt.
type Signal struct {
	Ticket ids.Serial
	Number int32
	Target stokerv1.SignalTarget
	// Ending says that SIGKILL will follow, so the attempt's other processes may outlive its main one until then.
	Ending bool
}

// TaskQueue holds the tasks that start next, in order.
type TaskQueue struct{ line }

// TaskLauncher starts tasks within the node's capacity (P4, F6), and ends those whose time is up.
type TaskLauncher struct {
	free    resource.Set // what no process uses, whoever owns it
	running line
	alarm   time.Duration // no running attempt has a deadline before this
	signals []Signal
}

func (l *TaskLauncher) launchFrom(queue *TaskQueue, now time.Duration) (launched []*Attempt) {
	for attempt := range queue.all() {
		if !l.free.Covers(attempt.Resources) {
			break
		}
		l.free = l.free.Sub(attempt.Resources)
		l.running.push(attempt)
		attempt.since = now
		l.alarm = min(l.alarm, attempt.deadline())
		for _, signal := range attempt.signals {
			l.signal(attempt, signal)
		}
		launched = append(launched, attempt)
	}
	return launched
}

func (l *TaskLauncher) enforceLimits(now, grace time.Duration) {
	if now < l.alarm {
		return
	}
	l.alarm = Never
	for attempt := range l.running.all() {
		for now >= attempt.deadline() {
			switch {
			case attempt.ending != stokerv1.Cause_CAUSE_UNSPECIFIED:
				l.kill(attempt)
			case now >= attempt.warnAt():
				attempt.warned = true
				l.signal(attempt, attempt.Job.Spec.LimitWarning.Signal)
			default:
				l.terminate(attempt, stokerv1.Cause_CAUSE_TIME_LIMIT, now+grace)
			}
		}
		l.alarm = min(l.alarm, attempt.deadline())
	}
}

func (l *TaskLauncher) setTimeLimit(attempt *Attempt, limit time.Duration) {
	if limit > attempt.timeLimit {
		attempt.warned = false // the new limit gets a warning of its own
	}
	attempt.timeLimit = limit
	if l.running.has(attempt) {
		l.alarm = min(l.alarm, attempt.deadline())
	}
}

// signal sends a signal now, or when the attempt starts.
func (l *TaskLauncher) signal(attempt *Attempt, signal *stokerv1.Signal) {
	if !l.running.has(attempt) {
		attempt.signals = append(attempt.signals, signal)
		return
	}
	l.signals = append(l.signals, Signal{Ticket: attempt.Ticket, Number: signal.GetNumber(), Target: signal.GetTarget()})
}

// terminate asks an attempt to end. The first cause stands.
func (l *TaskLauncher) terminate(attempt *Attempt, cause stokerv1.Cause, killAt time.Duration) {
	if attempt.ending != stokerv1.Cause_CAUSE_UNSPECIFIED {
		return
	}
	attempt.ending, attempt.killAt = cause, killAt
	l.alarm = min(l.alarm, killAt)
	l.signals = append(l.signals, Signal{Ticket: attempt.Ticket, Number: SIGTERM, Ending: true})
}

func (l *TaskLauncher) kill(attempt *Attempt) {
	if attempt.ending == stokerv1.Cause_CAUSE_UNSPECIFIED {
		attempt.ending = stokerv1.Cause_CAUSE_LOST
	}
	attempt.killAt = Never
	l.signals = append(l.signals, Signal{Ticket: attempt.Ticket, Number: SIGKILL, Ending: true})
}

func (l *TaskLauncher) takeSignals() (signals []Signal) {
	signals, l.signals = l.signals, nil
	return signals
}

// deadline is when a running attempt is next due a signal.
func (a *Attempt) deadline() time.Duration {
	switch {
	case a.ending != stokerv1.Cause_CAUSE_UNSPECIFIED:
		return a.killAt
	case a.timeLimit <= 0:
		return Never
	}
	return min(a.warnAt(), a.since+a.timeLimit)
}

func (a *Attempt) warnAt() time.Duration {
	warning := a.Job.GetSpec().GetLimitWarning()
	if warning.GetSignal() == nil || a.warned {
		return Never
	}
	return a.since + a.timeLimit - warning.Before.AsDuration()
}

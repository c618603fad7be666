// Package tasktracker makes a worker's decisions. It has no clock, goroutine or I/O, and no map order affects it.
//
// A caller reports events (Connected, Receive, Exited, Stop, ...), then calls Step and carries out the Actions.
// Every "now" is a reading of one monotonic clock.
package tasktracker

import (
	"math"
	"time"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/resource"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// Never is later than any reading of the clock.
const Never = time.Duration(math.MaxInt64)

const (
	// firstInterval paces heartbeats until the first orders bring the cluster's settings.
	firstInterval = time.Second
	// farewellWait is how long a stopped worker waits for its last heartbeat to be acknowledged.
	farewellWait = 2 * time.Second
	// unkillableWait is how long a stopping worker waits for processes that outlive SIGKILL.
	unkillableWait = 10 * time.Second
)

// Boot is what a worker knows when it starts.
type Boot struct {
	Profile   *stokerv1.NodeProfile
	Instance  string
	Number    uint64
	ClusterID string // empty until the worker has joined a cluster
	// Results are those that the last boot journaled from Unacknowledged. Their Ago counts back from this start.
	Results []*stokerv1.Result
}

// Actions is what the caller must do, in the order of the fields.
type Actions struct {
	// Launch lists attempts to start. Each must be answered by one call of Exited, even if it fails to start.
	Launch  []*Attempt
	Signals []Signal
	// Reconnect says that the stream has gone quiet. The tracker counts it as closed, and awaits Connected.
	Reconnect bool
	Heartbeat *stokerv1.Heartbeat
	// Wake is when to call Step again if nothing happens before, or Never.
	Wake time.Duration
	// Done says that a stopping worker may journal what is unacknowledged, and exit.
	Done bool
}

// TaskTracker is the heartbeat loop of one boot of a worker.
type TaskTracker struct {
	boot     Boot
	settings settings
	session  ids.Serial
	accepted ids.Serial
	attempts map[ids.Serial]*Attempt // leased, queued or running

	preScheduler TaskPreScheduler
	queue        TaskQueue
	launcher     TaskLauncher
	news         news
	pulse        pulse
	ended        map[stokerv1.Cause]uint64

	stopping bool
	exitBy   time.Duration // while stopping
	farewell uint64        // the sequence of the first heartbeat that said "stopped"
}

type settings struct {
	interval, leaseGap, leaseTimeout, killGrace time.Duration
	early                                       bool
}

// New starts a boot. It sends nothing until Connected.
func New(now time.Duration, boot Boot) *TaskTracker {
	t := &TaskTracker{
		boot:     boot,
		settings: settings{interval: firstInterval},
		attempts: map[ids.Serial]*Attempt{},
		launcher: TaskLauncher{free: resource.From(boot.Profile.GetCapacity()), alarm: Never},
		pulse:    pulse{unansweredSince: Never},
		ended:    map[stokerv1.Cause]uint64{},
		exitBy:   Never,
	}
	for _, result := range boot.Results {
		t.news.add(item{ticket: ids.Serial(result.Ticket), at: now - result.Ago.AsDuration(), result: result})
	}
	return t
}

// Step decides what follows from the events so far and from the time.
func (t *TaskTracker) Step(now time.Duration) Actions {
	var actions Actions
	t.returnExpiredLeases(now)
	t.launcher.enforceLimits(now, t.settings.killGrace)
	actions.Reconnect = t.pulse.giveUpIfUnanswered(now, t.settings)
	actions.Launch = t.launchWhatFits(now)
	actions.Signals = t.launcher.takeSignals()
	actions.Heartbeat = t.beatIfDue(now)
	actions.Done = now >= t.exitBy || t.farewell != 0 && t.pulse.acknowledged >= t.farewell
	actions.Wake = min(t.pulse.wake(t.settings), t.launcher.alarm, t.preScheduler.nextTimeout(t.settings.leaseTimeout), t.exitBy)
	return actions
}

func (t *TaskTracker) returnExpiredLeases(now time.Duration) {
	for now >= t.preScheduler.nextTimeout(t.settings.leaseTimeout) {
		t.giveBack(t.preScheduler.queue.first(), true)
	}
}

// launchWhatFits starts ordinary tasks (P4), and then leases on what is left of the worker's own capacity (P5).
func (t *TaskTracker) launchWhatFits(now time.Duration) []*Attempt {
	launched := t.launcher.launchFrom(&t.queue, now)
	if t.queue.len() > 0 || t.pulse.nextTick(t.settings)-now < t.settings.leaseGap {
		return launched
	}
	t.preScheduler.promote(&t.queue, t.launcher.free)
	for _, lease := range t.launcher.launchFrom(&t.queue, now) {
		t.news.add(item{ticket: lease.Ticket, at: now, started: lease})
		launched = append(launched, lease)
	}
	return launched
}

// giveBack returns an attempt that has not started.
func (t *TaskTracker) giveBack(attempt *Attempt, timedOut bool) {
	t.forget(attempt)
	t.news.add(item{ticket: attempt.Ticket, returned: &stokerv1.Return{Ticket: uint64(attempt.Ticket), TimedOut: timedOut}})
	t.news.urgent = true
}

func (t *TaskTracker) forget(attempt *Attempt) {
	attempt.leave()
	delete(t.attempts, attempt.Ticket)
}

// Exited reports that all the processes of a launched attempt are gone.
func (t *TaskTracker) Exited(now time.Duration, ticket ids.Serial, exit Exit) {
	attempt := t.attempts[ticket]
	t.launcher.free = t.launcher.free.Add(attempt.Resources)
	t.forget(attempt)
	if ticket < t.session {
		return // the master took this capacity back when it gave up on the attempt
	}
	result := attempt.result(now, exit)
	t.ended[result.Outcome.Cause]++
	t.news.add(item{ticket: ticket, at: now, result: result})
	if cause := result.Outcome.Cause; cause == stokerv1.Cause_CAUSE_NODE_FAULT || cause == stokerv1.Cause_CAUSE_CANCELLED {
		// A broken node must not run through its leases, and somebody is waiting for a cancel.
		t.news.urgent = true
		return
	}
	t.preScheduler.own = t.preScheduler.own.Add(attempt.Resources)
}

// Stop begins a polite stop: what has not started is returned, and what runs is ended as lost.
func (t *TaskTracker) Stop(now time.Duration) {
	if t.stopping {
		return
	}
	t.stopping, t.pulse.due = true, true
	t.exitBy = now + t.settings.killGrace + unkillableWait
	for attempt := range t.unstarted() {
		t.giveBack(attempt, false)
	}
	for attempt := range t.launcher.running.all() {
		t.launcher.terminate(attempt, stokerv1.Cause_CAUSE_LOST, now+t.settings.killGrace)
	}
}

// SetProfile changes what heartbeats say of the node. The capacity must stay the same.
func (t *TaskTracker) SetProfile(profile *stokerv1.NodeProfile) {
	t.boot.Profile = profile
	t.news.urgent = true
}

// ClusterID names the cluster that the worker has joined, or is empty. It belongs in the journal.
func (t *TaskTracker) ClusterID() string { return t.boot.ClusterID }

// Holds reports whether an attempt is leased, queued or running here.
func (t *TaskTracker) Holds(task ids.Task, number uint32) bool {
	for _, attempt := range t.attempts {
		if attempt.Task == task && attempt.Number == number {
			return true
		}
	}
	return false
}

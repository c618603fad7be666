package tasktracker

import (
	"fmt"
	"iter"
	"time"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/resource"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// Receive takes orders from a master. Those of a master that is behind, or that follow a gap, are ignored whole.
// The error is for orders from another cluster.
func (t *TaskTracker) Receive(now time.Duration, orders *stokerv1.Orders) error {
	if t.boot.ClusterID != "" && orders.ClusterId != t.boot.ClusterID {
		return fmt.Errorf("this worker belongs to cluster %s, and the master to cluster %s: "+
			"correct the masters setting, or give the worker an empty worker.data_dir to join that cluster", t.boot.ClusterID, orders.ClusterId)
	}
	if orders.Boot != t.boot.Number || ids.Serial(orders.After) > t.accepted || ids.Serial(orders.Through) < t.accepted {
		return nil
	}
	t.boot.ClusterID = orders.ClusterId
	t.follow(orders.Settings)
	t.enterSession(ids.Serial(orders.Session))
	jobs := make(map[uint64]*stokerv1.JobOrder, len(orders.Jobs))
	for _, job := range orders.Jobs {
		jobs[job.Id] = job
	}
	for _, placement := range orders.Placements {
		switch ticket := ids.Serial(placement.Ticket); {
		case ticket < t.session:
		case ticket > t.accepted:
			t.admit(now, placement, jobs[placement.Job])
		default:
			t.change(now, placement)
		}
	}
	t.accepted = ids.Serial(orders.Through)
	if orders.Acknowledged > t.pulse.acknowledged {
		t.pulse.answered(orders.Acknowledged)
		t.news.acknowledge(orders.Acknowledged)
		t.preScheduler.stocked = 0
	}
	t.preScheduler.stocked = max(t.preScheduler.stocked, t.preScheduler.queue.len())
	return nil
}

func (t *TaskTracker) follow(cluster *stokerv1.WorkerSettings) {
	if interval := cluster.GetHeartbeatInterval().AsDuration(); interval > 0 {
		t.settings = settings{
			interval:     interval,
			early:        cluster.EarlyHeartbeats,
			leaseGap:     cluster.LeaseGap.AsDuration(),
			leaseTimeout: cluster.LeaseTimeout.AsDuration(),
			killGrace:    cluster.KillGrace.AsDuration(),
		}
	}
}

// enterSession drops all that the master has given up on (F4).
func (t *TaskTracker) enterSession(session ids.Serial) {
	if session <= t.session {
		return
	}
	t.session = session
	t.preScheduler.own = resource.Set{}
	t.news.dropBefore(session)
	for attempt := range t.unstarted() {
		if attempt.Ticket < session {
			t.forget(attempt)
		}
	}
	for attempt := range t.launcher.running.all() {
		if attempt.Ticket < session {
			t.launcher.kill(attempt)
		}
	}
}

func (t *TaskTracker) admit(now time.Duration, placement *stokerv1.Placement, job *stokerv1.JobOrder) {
	attempt := &Attempt{
		Ticket:    ids.Serial(placement.Ticket),
		Task:      ids.Task{Job: ids.Job(placement.Job), Index: ids.Index(placement.Index)},
		Number:    placement.Attempt,
		Input:     placement.Input,
		Job:       job,
		Resources: resource.From(job.GetSpec().GetResources()),
		since:     now,
	}
	// A task that the node could never hold would block the TaskQueue for ever.
	if t.stopping || job.GetSpec() == nil || !resource.From(t.boot.Profile.Capacity).Covers(attempt.Resources) {
		t.giveBack(attempt, false)
		return
	}
	t.attempts[attempt.Ticket] = attempt
	t.preScheduler.queue.push(attempt)
	t.change(now, placement) // which moves an ordinary task on to the TaskQueue
}

func (t *TaskTracker) change(now time.Duration, placement *stokerv1.Placement) {
	attempt := t.attempts[ids.Serial(placement.Ticket)]
	if (attempt == nil || attempt.prescheduled) && t.news.hasUnsent() {
		// The master has not heard that this lease started: the capacity that it meant for it is idle, or it
		// waits for the answer to a recall.
		t.news.urgent = true
	}
	if attempt == nil {
		return
	}
	t.launcher.setTimeLimit(attempt, placement.TimeLimit.AsDuration())
	for _, order := range placement.Signals {
		if ids.Serial(order.Serial) > t.accepted {
			t.launcher.signal(attempt, order.Signal)
		}
	}
	switch {
	case t.launcher.running.has(attempt):
		if placement.Stop {
			t.launcher.terminate(attempt, stokerv1.Cause_CAUSE_CANCELLED, now+t.settings.killGrace)
		}
	case placement.Stop || placement.Recall:
		t.giveBack(attempt, false)
	case !placement.Lease && t.preScheduler.queue.has(attempt):
		t.queue.push(attempt)
	}
}

// unstarted yields the queued tasks, and then the leases.
func (t *TaskTracker) unstarted() iter.Seq[*Attempt] {
	return func(yield func(*Attempt) bool) {
		for _, waiting := range []*line{&t.queue.line, &t.preScheduler.queue.line} {
			for attempt := range waiting.all() {
				if !yield(attempt) {
					return
				}
			}
		}
	}
}

package faultsim

import (
	"slices"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/resource"
	"github.com/stoker/stoker/master/state/statepb"
	"github.com/stoker/stoker/rpc/stokerv1"
)

func (j *judge) placed(m *statepb.Placed) {
	job, node := j.replica.Job(ids.Job(m.GetJob())), j.replica.Node(ids.Node(m.GetNode()))
	for i, index := range m.GetIndexes() {
		j.checkRunnable(job, ids.Index(index))
		t := &ticket{
			serial: j.replica.Serial() + 1 + ids.Serial(i), task: ids.Task{Job: job.ID, Index: ids.Index(index)},
			node: node.Name, instance: node.Instance, boot: node.Boot, epoch: j.quorum.epoch,
		}
		j.check(idsNotReused, j.tickets[t.serial] == nil, "ticket %d is issued again", t.serial)
		j.tickets[t.serial] = t
		j.task(t.task).started = j.task(t.task).started || !m.GetLease()
	}
	j.checkPlacement(job, node, m)
}

func (j *judge) returned(m *statepb.Returned) {
	t := j.tickets[ids.Serial(m.GetTicket())]
	j.check(leasesReturned, t.process == nil, "ticket %d is back in the queue, and %s has launched it", t.serial, t.node)
	t.returned = true
	if task := j.task(t.task); m.GetTimedOut() {
		j.tally["lease times out"]++
		task.failedOn = append(task.failedOn, t.node)
	}
}

func (j *judge) attemptEnded(m *statepb.AttemptEnded) {
	t := j.tickets[ids.Serial(m.GetTicket())]
	task, spec, cause := j.task(t.task), j.jobs[t.task.Job].Spec, m.GetRecord().GetOutcome().GetCause()
	t.record, task.started = m.GetRecord(), true
	j.tally[cause.String()]++
	if cause == stokerv1.Cause_CAUSE_LOST {
		j.checkLost(t)
	} else {
		j.checkOutcome(t)
	}
	if cause != stokerv1.Cause_CAUSE_REQUEUED {
		task.failedOn = append(task.failedOn, t.node)
	}

	want := stokerv1.State_STATE_WAITING
	switch {
	case !t.lost && t.process.succeeded():
		want = stokerv1.State_STATE_SUCCEEDED
	case t.stop == statepb.Stop_STOP_CANCEL:
		j.checkCancelled(t.task)
		want = stokerv1.State_STATE_CANCELLED
	case t.lost && spec.GetNoRequeue():
		want = stokerv1.State_STATE_FAILED
	case t.lost, cause == stokerv1.Cause_CAUSE_NODE_FAULT, t.stop == statepb.Stop_STOP_REQUEUE:
	case task.retries < spec.GetRetries():
		task.retries++
	default:
		want = stokerv1.State_STATE_FAILED
	}
	j.check(resultsTrue, t.record.GetThen() == want, "after ticket %d, task %v is %v and should be %v", t.serial, t.task, t.record.GetThen(), want)
	if want != stokerv1.State_STATE_WAITING {
		task.end = want
	}
}

func (j *judge) checkOutcome(t *ticket) {
	p, outcome := t.process, t.record.GetOutcome()
	j.check(resultsTrue, p != nil && p.exit != nil, "ticket %d has a result, and no process that has exited", t.serial)
	j.check(resultsTrue, outcome.GetExitCode() == p.exit.Code && (outcome.GetCause() == p.exit.Cause) != p.ended,
		"ticket %d is recorded as %v, and its process ended as %+v", t.serial, outcome, *p.exit)
}

// checkLost wants one of F4's causes, and that no result which reached the master or a journal is thrown away.
func (j *judge) checkLost(t *ticket) {
	t.lost = true
	k, heard := j.worker(t.node), j.decider.heard[t.node]
	silent := j.decidedAt-max(heard.at, j.awakeSince) >= j.settings.Worker.LostAfter.Duration
	removed := slices.ContainsFunc(j.entry.GetFacts(), func(f *statepb.Fact) bool { return f.GetNodeRemoved() == string(t.node) })
	stopped := t.process != nil && t.process.stopping && t.process.exit != nil
	restarted := k.journal.Number > t.boot && (!t.journaled || k.journal.Instance != t.instance)
	j.check(lostWithCause, silent || removed || stopped || restarted, "ticket %d on %s is lost (journaled: %t): %s", t.serial, t.node, t.journaled, t.record.GetOutcome().GetDetail())
	if silent && t.process != nil && slices.Contains(k.processes, t.process) {
		j.tally["a lost attempt still runs"]++
	}
}

func (j *judge) launched(k *worker, p *process) {
	t := j.tickets[p.Ticket]
	j.check(runsOnce, t != nil && t.task == p.Task && t.node == k.name, "%s launches ticket %d, which the log does not give it", k.name, p.Ticket)
	j.check(runsOnce, t.process == nil, "ticket %d is launched again", t.serial)
	j.check(leasesReturned, !t.returned, "%s launches ticket %d, which is back in the queue", k.name, t.serial)
	t.process = p

	var used resource.Set
	for _, running := range k.processes {
		used = used.Add(running.Resources)
	}
	j.check(capacityInFact, used.Beyond(resource.From(k.profile.GetCapacity())).IsZero(), "%s runs %v", k.name, used)

	if t.epoch != j.quorum.epoch {
		return
	}
	task := j.task(t.task)
	for _, other := range task.runs {
		first := other
		if t.serial < other.serial { // a worker that was cut off can be late
			first = t
		}
		mayFollow := first.lost && !p.Job.GetSpec().GetNoRequeue() || !first.lost && first.process.exit != nil && !first.process.succeeded()
		j.check(runsOnce, mayFollow, "task %v runs as tickets %d and %d", t.task, other.serial, t.serial)
	}
	task.runs = append(task.runs, t)
}

func (j *judge) signalled(k *worker, p *process, number int32) {
	t := j.tickets[p.Ticket]
	if number >= firstSignal {
		j.tally["signal arrives"]++
		j.check(oneEffect, !slices.Contains(p.signals, number), "ticket %d gets signal %d again", t.serial, number)
		return
	}
	j.check(stopsOrdered, t.stop != 0 || t.lost || k.stopping || j.now-p.startedAt >= j.jobs[t.task.Job].shortest,
		"ticket %d gets signal %d", t.serial, number)
}

func (j *judge) exited(p *process) {
	over := j.now - p.startedAt - j.settings.Task.KillGrace.Duration - deathTime
	j.check(limitsEnforced, over <= j.jobs[p.Task.Job].longest, "ticket %d ran for %v", p.Ticket, j.now-p.startedAt)
}

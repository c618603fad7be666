package jobtracker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/ranges"
	"github.com/stoker/stoker/common/units"
	"github.com/stoker/stoker/master/state"
	"github.com/stoker/stoker/master/state/statepb"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// faultsToDrain is how many attempts in a row a node may fail by its own fault.
const faultsToDrain = 3

// Heartbeat settles a worker's news (P1, P7). The orders that answer it come from Finish.
// An error means that the worker may not join, and says why.
func (t *Turn) Heartbeat(beat *stokerv1.Heartbeat) error {
	name := ids.Node(beat.GetProfile().GetName())
	node := t.draft.Node(name)
	if err := t.checkWorker(node, beat); err != nil {
		return connect.NewError(connect.CodeFailedPrecondition, err)
	}
	if !t.tracker.hear(name, beat, t.mono) {
		return nil
	}
	t.beats[name] = beat
	sameWorker := node != nil && node.Instance == beat.GetInstance()
	sameBoot := sameWorker && node.Boot == beat.GetBoot()
	if sameBoot && node.Presence == statepb.Presence_PRESENCE_STOPPED {
		return nil
	}
	if sameWorker {
		t.settle(name, beat)
	}
	switch {
	case !sameBoot || node.Gone():
		if node != nil {
			t.vacate(name, "its worker restarted")
		}
		t.draft.Register(&statepb.NodeRegistered{Profile: beat.GetProfile(), Instance: beat.GetInstance(), Boot: beat.GetBoot()})
	case !proto.Equal(node.Profile, beat.GetProfile()):
		t.draft.Profile(beat.GetProfile())
	}
	t.notePresence(t.draft.Node(name), beat)
	return nil
}

func (t *Turn) checkWorker(node *state.Node, beat *stokerv1.Heartbeat) error {
	profile := beat.GetProfile()
	if id := beat.GetClusterId(); id != "" && !t.draft.IsCluster(id) {
		return fmt.Errorf("this worker belongs to cluster %.64q, and the master to %q: point it at its own masters, or give it an empty data folder", id, t.draft.ClusterID())
	}
	switch {
	case node == nil && t.draft.NodeCount() >= maxNodes:
		return fmt.Errorf("the cluster has %d nodes, which is the limit: remove some that are gone", maxNodes)
	case node == nil || node.Presence == statepb.Presence_PRESENCE_LOST:
	case node.Instance == beat.GetInstance() && node.Boot <= beat.GetBoot():
	case node.Instance == beat.GetInstance():
		return fmt.Errorf("a later start of worker %s has registered: two workers must not share a data folder", node.Name)
	case node.Gone() || node.Presence == statepb.Presence_PRESENCE_SILENT && node.Running+node.Leases == 0:
	default:
		return fmt.Errorf("another worker, with another data folder, is already named %s: set a different worker.name, or stop that worker and run \"stoker nodes remove %[1]s\"", node.Name)
	}
	if node != nil && proto.Equal(node.Profile, profile) {
		return nil
	}
	return cmp.Or(ids.CheckName("node", profile.GetName()), checkResources(profile.GetCapacity()),
		checkNames("dataset", profile.GetDatasets()), checkNames("label", slices.Sorted(maps.Keys(profile.GetLabels()))))
}

// settle takes ends before starts, since a lease starts on capacity that an end has freed.
// News of a ticket that is not on the node is a repeat or stale, and is ignored (F4).
func (t *Turn) settle(node ids.Node, beat *stokerv1.Heartbeat) {
	find := func(ticket uint64) *state.Placement {
		if p := t.draft.Placement(ids.Serial(ticket)); p != nil && p.Node == node {
			return p
		}
		return nil
	}
	for _, result := range beat.GetResults() {
		if p := find(result.GetTicket()); p != nil {
			t.endAttempt(p, result)
		}
	}
	for _, returned := range beat.GetReturned() {
		if p := find(returned.GetTicket()); p != nil {
			t.takeBack(p, returned.GetTimedOut())
		}
	}
	for _, start := range beat.GetStarted() {
		if p := find(start.GetTicket()); p != nil && !p.Prescheduled {
			t.draft.StartLease(p.Ticket, t.startTime(p, start.GetAgo().AsDuration()))
		}
	}
}

func (t *Turn) startTime(p *state.Placement, ago time.Duration) state.Time {
	return max(t.draft.Now.Add(-max(ago, 0)), min(t.draft.Job(p.Task.Job).SubmittedAt, t.draft.Now))
}

// takeBack returns a task that never started to its old place in the queue, unless it has been cancelled meanwhile.
func (t *Turn) takeBack(p *state.Placement, timedOut bool) {
	t.draft.Return(p.Ticket, timedOut)
	if p.Stop == statepb.Stop_STOP_CANCEL {
		t.draft.Drop(p.Task.Job, ranges.One(p.Task.Index), &stokerv1.Outcome{Cause: stokerv1.Cause_CAUSE_CANCELLED})
	}
}

func (t *Turn) endAttempt(p *state.Placement, result *stokerv1.Result) {
	outcome, ran := result.GetOutcome(), min(max(result.GetRan().AsDuration(), 0), units.MaxDuration)
	outcome = &stokerv1.Outcome{
		Cause: outcome.GetCause(), ExitCode: outcome.GetExitCode(), Signal: outcome.GetSignal(),
		Detail: outcome.GetDetail()[:min(len(outcome.GetDetail()), maxDetailBytes)],
	}
	if outcome.GetCause() == stokerv1.Cause_CAUSE_CANCELLED && p.Stop == statepb.Stop_STOP_REQUEUE {
		outcome.Cause = stokerv1.Cause_CAUSE_REQUEUED
	}
	then, spendsRetry := t.fate(p, outcome)
	t.draft.EndAttempt(&statepb.AttemptEnded{Ticket: uint64(p.Ticket), SpendsRetry: spendsRetry, Record: &statepb.Record{
		StartedAt: int64(t.startTime(p, result.GetAgo().AsDuration()+ran)), Ran: int64(ran), Outcome: outcome, Then: then,
		Prescheduled: result.GetPrescheduled(), OutputBytes: result.GetOutputBytes(),
		CpuTime: int64(max(result.GetCpuTime().AsDuration(), 0)), PeakMemoryBytes: result.GetPeakMemoryBytes(),
	}})
	if node := t.draft.Node(p.Node); node.Faults >= faultsToDrain && !node.Drained {
		t.draft.SetService(node.Name, true, fmt.Sprintf("%d launches in a row failed: %s", node.Faults, outcome.GetDetail()))
	}
}

// fate says what becomes of a task when an attempt ends (F4).
func (t *Turn) fate(p *state.Placement, outcome *stokerv1.Outcome) (then stokerv1.State, spendsRetry bool) {
	spec := t.draft.Job(p.Task.Job).Spec
	switch cause := outcome.GetCause(); {
	case cause == stokerv1.Cause_CAUSE_EXITED && outcome.GetExitCode() == 0:
		return stokerv1.State_STATE_SUCCEEDED, false
	case p.Stop == statepb.Stop_STOP_CANCEL:
		return stokerv1.State_STATE_CANCELLED, false
	case cause == stokerv1.Cause_CAUSE_LOST && spec.GetNoRequeue():
		return stokerv1.State_STATE_FAILED, false
	case cause == stokerv1.Cause_CAUSE_LOST, cause == stokerv1.Cause_CAUSE_NODE_FAULT, p.Stop == statepb.Stop_STOP_REQUEUE:
		return stokerv1.State_STATE_WAITING, false
	case t.draft.Tried(p.Task).Retries < spec.GetRetries():
		return stokerv1.State_STATE_WAITING, true
	}
	return stokerv1.State_STATE_FAILED, false
}

func (t *Turn) notePresence(node *state.Node, beat *stokerv1.Heartbeat) {
	presence := statepb.Presence_PRESENCE_READY
	switch {
	case beat.GetStopped():
		for _, p := range slices.Collect(t.draft.PlacementsOn(node, 0)) {
			t.takeBack(p, false)
		}
		t.vacate(node.Name, "")
		presence = statepb.Presence_PRESENCE_STOPPED
	case beat.GetStopping() || node.Presence == statepb.Presence_PRESENCE_STOPPING:
		presence = statepb.Presence_PRESENCE_STOPPING
	}
	if presence != node.Presence {
		t.draft.SetPresence(node.Name, presence)
	}
}

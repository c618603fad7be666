package tasktracker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/rpc/stokerv1"
	"github.com/stoker/stoker/worker/tasktracker"
)

const (
	ms       = time.Millisecond
	periodic = false
	early    = true
)

// node drives a TaskTracker, and plays its master. Each method returns what followed, as text. The interval is 1 s,
// the gap 100 ms, the lease timeout 3 s and the grace 10 s. A job's id is the number of CPUs that its tasks need.
type node struct {
	*tasktracker.TaskTracker
	t       *testing.T
	now     time.Duration
	early   bool
	session uint64
	serial  uint64
	warning *stokerv1.LimitWarning
	beat    *stokerv1.Heartbeat // the latest
	actions tasktracker.Actions
}

func newNode(t *testing.T, cpus int64, early bool, journaled ...*stokerv1.Result) *node {
	profile := &stokerv1.NodeProfile{Name: "n", Capacity: &stokerv1.Resources{Cpus: cpus}}
	n := &node{t: t, early: early, TaskTracker: tasktracker.New(0, tasktracker.Boot{Profile: profile, Number: 7, Results: journaled})}
	n.Connected()
	if n.step(); n.beat == nil {
		t.Fatal("the first heartbeat was not sent at once")
	}
	return n
}

type placement = stokerv1.Placement

func task(ticket, cpus uint64) *placement  { return &placement{Ticket: ticket, Job: cpus} }
func lease(ticket, cpus uint64) *placement { return &placement{Ticket: ticket, Job: cpus, Lease: true} }

func limited(ticket uint64, limit time.Duration) *placement {
	return &placement{Ticket: ticket, Job: 1, TimeLimit: durationpb.New(limit)}
}

func (n *node) orders(acknowledged uint64, placements ...*placement) *stokerv1.Orders {
	orders := &stokerv1.Orders{
		ClusterId: "c", Boot: 7, Session: n.session, After: n.serial, Through: max(n.serial, n.session), Acknowledged: acknowledged, Placements: placements,
		Settings: &stokerv1.WorkerSettings{
			HeartbeatInterval: durationpb.New(time.Second), EarlyHeartbeats: n.early, LeaseGap: durationpb.New(100 * ms),
			LeaseTimeout: durationpb.New(3 * time.Second), KillGrace: durationpb.New(10 * time.Second),
		},
	}
	for _, p := range placements {
		orders.Through = max(orders.Through, p.Ticket)
		for _, signal := range p.Signals {
			orders.Through = max(orders.Through, signal.Serial)
		}
		spec := &stokerv1.JobSpec{Resources: &stokerv1.Resources{Cpus: int64(p.Job)}, LimitWarning: n.warning}
		orders.Jobs = append(orders.Jobs, &stokerv1.JobOrder{Id: p.Job, Spec: spec})
	}
	return orders
}

func (n *node) receive(orders *stokerv1.Orders) string {
	if err := n.Receive(n.now, orders); err != nil {
		n.t.Fatal(err)
	}
	return n.step()
}

func (n *node) send(orders *stokerv1.Orders) string {
	n.serial = orders.Through
	return n.receive(orders)
}

// reply answers the latest heartbeat, and push answers none.
func (n *node) reply(placements ...*placement) string {
	return n.send(n.orders(n.beat.Sequence, placements...))
}
func (n *node) push(placements ...*placement) string { return n.send(n.orders(0, placements...)) }

func (n *node) exit(ticket ids.Serial) string {
	n.Exited(n.now, ticket, tasktracker.Exit{Cause: stokerv1.Cause_CAUSE_EXITED})
	return n.step()
}

// until moves the clock on, stepping only when the tracker asked to be woken. It answers heartbeats with no news, and
// leaves them out.
func (n *node) until(end time.Duration) string {
	var events []string
	for n.actions.Wake <= end && !n.actions.Done {
		n.now = n.actions.Wake
		event, quiet := strings.CutSuffix(n.step(), "beat[]")
		if event != "" {
			events = append(events, fmt.Sprintf("%v: %s", n.now, strings.TrimSpace(event)))
		}
		if quiet {
			n.reply()
		}
	}
	n.now = end
	return strings.Join(events, "; ")
}

func (n *node) step() string {
	n.actions = n.Step(n.now)
	if n.actions.Wake <= n.now && !n.actions.Done {
		n.t.Fatalf("at %v, the next wake is at %v", n.now, n.actions.Wake)
	}
	var words []string
	for _, attempt := range n.actions.Launch {
		words = append(words, fmt.Sprint("launch:", attempt.Ticket))
	}
	for _, signal := range n.actions.Signals {
		words = append(words, fmt.Sprintf("signal%d:%d", signal.Number, signal.Ticket))
	}
	if n.actions.Reconnect {
		words = append(words, "reconnect")
	}
	if n.actions.Heartbeat != nil {
		n.beat = n.actions.Heartbeat
		words = append(words, describe(n.beat))
	}
	if n.actions.Done {
		words = append(words, "done")
	}
	return strings.Join(words, " ")
}

func describe(beat *stokerv1.Heartbeat) string {
	var news []string
	for _, started := range beat.Started {
		news = append(news, fmt.Sprint("started:", started.Ticket))
	}
	for _, result := range beat.Results {
		cause := strings.ToLower(strings.TrimPrefix(result.Outcome.Cause.String(), "CAUSE_"))
		news = append(news, fmt.Sprint(cause, ":", result.Ticket, map[bool]string{true: "*"}[result.Prescheduled]))
	}
	for _, returned := range beat.Returned {
		news = append(news, fmt.Sprint(map[bool]string{true: "timed_out:", false: "returned:"}[returned.TimedOut], returned.Ticket))
	}
	if beat.Stopping {
		news = append(news, map[bool]string{true: "stopped", false: "stopping"}[beat.Stopped])
	}
	return fmt.Sprint("beat", news)
}

func (n *node) want(got, want string) {
	n.t.Helper()
	if got != want {
		n.t.Fatalf("at %v: got %q, want %q", n.now, got, want)
	}
}

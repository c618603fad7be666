package faultsim

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/resource"
	"github.com/stoker/stoker/common/units"
	"github.com/stoker/stoker/master/jobtracker"
	"github.com/stoker/stoker/rpc/stokerv1"
	"github.com/stoker/stoker/worker/tasktracker"
)

// worker is a node, and the loop around the TaskTracker of its current boot.
type worker struct {
	*world
	name    ids.Node
	whole   *stokerv1.NodeProfile // with all its CPUs and data
	profile *stokerv1.NodeProfile
	journal tasktracker.Boot

	tracker   *tasktracker.TaskTracker // nil while it is down
	bootedAt  time.Duration
	alarm     time.Duration
	master    *leader // the other end of its stream
	stopping  bool
	processes []*process

	deafUntil, muteUntil, brokenUntil time.Duration
}

func newWorker(w *world, number int) *worker {
	k := &worker{world: w, name: ids.Node(fmt.Sprint("n", number+1))}
	k.whole = &stokerv1.NodeProfile{
		Name: string(k.name), Labels: map[string]string{"rack": pick(w, "a", "b")},
		Capacity: &stokerv1.Resources{Cpus: pick[int64](w, 1, 2, 2, 4), MemoryBytes: int64(4 * units.GiB)},
	}
	if w.chance(30) {
		k.whole.Capacity.Named = map[string]int64{resource.GPU: 1}
	}
	if w.chance(50) {
		k.whole.Datasets = []string{dataset}
	}
	k.profile, k.journal.Instance = k.whole, string(k.name)
	w.after(w.upTo(pick(w, time.Millisecond, time.Millisecond, 3*time.Second)), k.boot)
	return k
}

func (k *worker) clock() time.Duration { return k.now - k.bootedAt }

func (k *worker) boot() {
	k.journal.Number++
	k.journal.Profile = k.profile
	k.logf("%s starts boot %d as %v, with %d journaled results", k.name, k.journal.Number, k.profile, len(k.journal.Results))
	k.tracker, k.bootedAt, k.alarm, k.stopping = tasktracker.New(0, k.journal), k.now, tasktracker.Never, false
	k.connect()
}

// later does something unless this boot has ended by then.
func (k *worker) later(delay time.Duration, happen func()) {
	tracker := k.tracker
	k.after(delay, func() {
		if k.tracker == tracker {
			happen()
		}
	})
}

func (k *worker) connect() {
	if k.master = k.quorum.someLeader(); k.master == nil {
		k.later(k.upTo(500*time.Millisecond), k.connect)
		return
	}
	k.tracker.Connected()
	k.step()
}

// hangUp closes the stream. The master may not hear of it.
func (k *worker) hangUp() {
	master := k.master
	if master == nil {
		return
	}
	if k.master = nil; k.chance(70) {
		master.post(func(turn *jobtracker.Turn) func() { turn.Disconnected(k.name); return nil })
	}
	k.tracker.Disconnected()
	k.later(k.upTo(100*time.Millisecond), k.connect)
}

func (k *worker) step() {
	actions := k.tracker.Step(k.clock())
	for _, attempt := range actions.Launch {
		k.launch(attempt)
	}
	for _, signal := range actions.Signals {
		k.signal(signal)
	}
	if actions.Reconnect {
		k.hangUp()
	}
	if actions.Heartbeat != nil {
		k.beat(actions.Heartbeat)
	}
	if actions.Done {
		k.saveJournal()
		k.halt()
	} else if wake := actions.Wake; wake < k.alarm {
		k.alarm = wake
		k.later(wake-k.clock(), func() {
			if k.alarm == wake {
				k.alarm = tasktracker.Never
				k.step()
			}
		})
	}
}

func (k *worker) beat(beat *stokerv1.Heartbeat) {
	if k.now < k.muteUntil {
		return
	}
	master := k.master
	k.send(func() {
		to := master
		if to.dead && k.chance(30) { // the same master leads again
			to = k.quorum.leader
		}
		if to != nil && !to.dead {
			if k.trace != nil {
				shown := proto.CloneOf(beat)
				shown.Profile, shown.ClusterId = nil, ""
				k.logf("%s -> term %d: %v", k.name, to.term, shown)
			}
			to.hear(k, beat)
		}
	})
}

// order sends orders, which reach whichever boot runs when they arrive.
func (k *worker) order(from *leader, orders *stokerv1.Orders) {
	k.send(func() {
		if k.tracker == nil || k.now < k.deafUntil {
			return
		}
		if k.trace != nil {
			shown := proto.CloneOf(orders)
			shown.Settings, shown.Jobs, shown.ClusterId = nil, nil, ""
			k.logf("term %d -> %s: %v", from.term, k.name, shown)
		}
		err := k.tracker.Receive(k.clock(), orders)
		k.check(workersStay, err == nil, "%s: %v", k.name, err)
		k.step()
	})
}

func (k *worker) saveJournal() {
	k.journal.ClusterID, k.journal.Results = k.tracker.ClusterID(), k.tracker.Unacknowledged(k.clock())
	for _, result := range k.journal.Results {
		result.Ago = durationpb.New(result.GetAgo().AsDuration() + pick(k.world, 0, 0, time.Hour)) // by the node's wall clock
		k.judge.tickets[ids.Serial(result.GetTicket())].journaled = true
		k.tally["result is journaled"]++
	}
}

// crash keeps a journal that is up to date, or an older one, or loses the data folder.
func (k *worker) crash() {
	switch {
	case k.tracker == nil:
		return
	case k.chance(50):
		k.saveJournal()
	case k.strikes(15, "data folder is lost"):
		k.journal = tasktracker.Boot{Instance: k.journal.Instance + "+", Number: k.journal.Number}
	}
	k.halt()
}

// halt ends the boot and its processes (F5). The next may have fewer CPUs.
func (k *worker) halt() {
	k.logf("%s is down", k.name)
	k.hangUp()
	k.tracker, k.processes = nil, nil
	if !k.quorum.healed && k.chance(15) {
		k.profile = proto.CloneOf(k.profile)
		k.profile.Capacity.Cpus = 1
	}
	k.after(k.upTo(pick(k.world, 100*time.Millisecond, 2*time.Second, 7*time.Second)), func() {
		if k.quorum.healed {
			k.profile = k.whole
		}
		k.boot()
	})
}

func (k *worker) stop() {
	if k.tracker != nil {
		k.stopping = true
		k.tracker.Stop(k.clock())
		k.step()
	}
}

// cutOff loses the messages from the node, or to it, or both.
func (k *worker) cutOff(length time.Duration) {
	direction := k.IntN(3)
	if direction != 0 {
		k.muteUntil = k.now + length
	}
	if direction != 1 {
		k.deafUntil = k.now + length
	}
}

func (k *worker) toggleData() {
	k.profile = proto.CloneOf(k.profile)
	if k.profile.Datasets = k.whole.GetDatasets(); k.chance(60) {
		k.profile.Datasets = nil
	}
	if k.tracker != nil {
		k.tracker.SetProfile(k.profile)
		k.step()
	}
}

func (k *worker) heal() {
	k.deafUntil, k.muteUntil, k.brokenUntil = 0, 0, 0
	if !proto.Equal(k.profile, k.whole) {
		k.stop()
	}
}

func (k *worker) busy() bool {
	return k.tracker == nil || len(k.processes) > 0 || len(k.tracker.Unacknowledged(k.clock())) > 0
}

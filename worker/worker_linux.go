package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/proto"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/timing"
	"github.com/stoker/stoker/rpc/stokerv1"
	"github.com/stoker/stoker/worker/internal/journal"
	"github.com/stoker/stoker/worker/internal/node"
	"github.com/stoker/stoker/worker/internal/process"
	"github.com/stoker/stoker/worker/tasktracker"
)

const (
	// journalAfter is how old an unacknowledged result is when it is journaled. A healthy master is quicker, so a
	// busy worker writes nothing.
	journalAfter = 200 * time.Millisecond
	journalRetry = 5 * time.Second
	datasetCheck = 5 * time.Second
)

// worker feeds events to the TaskTracker and carries out its actions. Each event is handled on the goroutine that
// brings it, under a lock, so that a task's end reaches the next launch with no hand-over in between.
type worker struct {
	log        hclog.Logger
	runner     *process.Runner
	began      time.Time
	journalDue chan struct{}
	done       chan struct{}

	mu      sync.Mutex
	tracker *tasktracker.TaskTracker
	stream  *stream // nil while there is none
	timer   *time.Timer
	wake    time.Duration // what timer is set to
	ended   bool
}

func newWorker(log hclog.Logger, boot tasktracker.Boot) *worker {
	w := &worker{
		log: log, began: time.Now(), tracker: tasktracker.New(0, boot), wake: tasktracker.Never,
		journalDue: make(chan struct{}, 1), done: make(chan struct{}),
	}
	w.timer = time.AfterFunc(tasktracker.Never, func() {
		w.handle(func(time.Duration) { w.wake = tasktracker.Never })
	})
	w.journalDue <- struct{}{} // for the results of the last boot
	return w
}

// handle reports an event to the tracker, and does what follows. Nothing here waits.
func (w *worker) handle(event func(now time.Duration)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return
	}
	now := time.Since(w.began)
	event(now)
	actions := w.tracker.Step(now)
	w.runner.Launch(actions.Launch)
	w.runner.Signal(actions.Signals)
	if actions.Reconnect {
		w.stream.abandon(errUnanswered)
	}
	if actions.Heartbeat != nil {
		w.stream.post(actions.Heartbeat)
	}
	if actions.Wake < w.wake { // a timer that is early only costs a Step
		w.wake = actions.Wake
		w.timer.Reset(actions.Wake - now)
	}
	if w.ended = actions.Done; w.ended {
		w.timer.Stop()
		close(w.done)
	}
}

func (w *worker) exited(ticket ids.Serial, exit tasktracker.Exit) {
	if exit.Cause == stokerv1.Cause_CAUSE_NODE_FAULT {
		w.log.Error("cannot start a task", "cause", exit.Detail)
	}
	w.handle(func(now time.Duration) { w.tracker.Exited(now, ticket, exit) })
	w.reviewJournal()
}

func (w *worker) receive(orders *stokerv1.Orders) (err error) {
	w.handle(func(now time.Duration) {
		joining := w.tracker.ClusterID() == ""
		if err = w.tracker.Receive(now, orders); joining {
			w.reviewJournal()
		}
	})
	return err
}

func (w *worker) holds(task ids.Task, attempt uint32) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tracker.Holds(task, attempt)
}

func (w *worker) stop() {
	w.handle(w.tracker.Stop)
	<-w.done
}

func (w *worker) reviewJournal() {
	select {
	case w.journalDue <- struct{}{}:
	default:
	}
}

// keepJournal sleeps unless there are results that the master has not acknowledged.
func (w *worker) keepJournal(ctx context.Context, book *journal.Journal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.journalDue:
		}
		if !timing.Sleep(ctx, journalAfter) {
			return
		}
		if err := w.saveJournal(book, journalAfter); err != nil {
			w.log.Error("cannot write the journal: if this worker dies, tasks that it has not reported run again", "error", err)
			w.reviewJournal()
			timing.Sleep(ctx, journalRetry)
		}
	}
}

func (w *worker) saveJournal(book *journal.Journal, minAge time.Duration) error {
	w.mu.Lock()
	cluster, results := w.tracker.ClusterID(), w.tracker.Unacknowledged(time.Since(w.began))
	w.mu.Unlock()
	if len(results) > 0 {
		w.reviewJournal()
	}
	// Once one result is late, the younger ones go into the same write.
	if !slices.ContainsFunc(results, func(result *stokerv1.Result) bool { return result.Ago.AsDuration() >= minAge }) {
		results = nil
	}
	return book.Save(cluster, results)
}

func (w *worker) watchDatasets(ctx context.Context, profile *stokerv1.NodeProfile, declared map[string]string) {
	if len(declared) == 0 {
		return
	}
	every(ctx, datasetCheck, func() {
		if present := node.Datasets(declared); !slices.Equal(present, profile.Datasets) {
			w.log.Info("the datasets that are here have changed", "now", present)
			profile = proto.CloneOf(profile)
			profile.Datasets = present
			w.handle(func(time.Duration) { w.tracker.SetProfile(profile) })
		}
	})
}

func every(ctx context.Context, interval time.Duration, work func()) {
	for timing.Sleep(ctx, interval) {
		work()
	}
}

package tasktracker

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// news is all that the master has not acknowledged (P7), oldest first.
type news struct {
	items  []item
	urgent bool // something unsent is worth an early heartbeat
}

// item has one of started, result and returned.
type item struct {
	ticket   ids.Serial
	at       time.Duration
	sequence uint64 // of the first heartbeat that carried it, or 0
	started  *Attempt
	result   *stokerv1.Result
	returned *stokerv1.Return
}

func (n *news) add(item item) { n.items = append(n.items, item) }

func (n *news) hasUnsent() bool { return len(n.items) > 0 && n.items[len(n.items)-1].sequence == 0 }

func (n *news) acknowledge(sequence uint64) {
	n.items = slices.DeleteFunc(n.items, func(item item) bool { return item.sequence != 0 && item.sequence <= sequence })
}

func (n *news) dropBefore(session ids.Serial) {
	n.items = slices.DeleteFunc(n.items, func(item item) bool { return item.ticket < session })
}

func (n *news) writeTo(beat *stokerv1.Heartbeat, now time.Duration) {
	n.urgent = false
	for i := range n.items {
		item := &n.items[i]
		if item.sequence == 0 {
			item.sequence = beat.Sequence
		}
		switch {
		case item.result != nil:
			beat.Results = append(beat.Results, item.resultAt(now))
		case item.returned != nil:
			beat.Returned = append(beat.Returned, item.returned)
		case item.started.line != nil: // of a lease that has ended, the result says it all
			beat.Started = append(beat.Started, &stokerv1.LeaseStart{Ticket: uint64(item.ticket), Ago: durationpb.New(now - item.at)})
		}
	}
}

// resultAt makes a copy, since an earlier heartbeat may still be on its way.
func (i *item) resultAt(now time.Duration) *stokerv1.Result {
	return &stokerv1.Result{
		Ticket:          i.result.Ticket,
		Outcome:         i.result.Outcome,
		Ran:             i.result.Ran,
		Ago:             durationpb.New(now - i.at),
		Prescheduled:    i.result.Prescheduled,
		OutputBytes:     i.result.OutputBytes,
		CpuTime:         i.result.CpuTime,
		PeakMemoryBytes: i.result.PeakMemoryBytes,
	}
}

// Unacknowledged returns the results that the master may not have, oldest first. A journal keeps them for Boot.
func (t *TaskTracker) Unacknowledged(now time.Duration) (results []*stokerv1.Result) {
	for i := range t.news.items {
		if item := &t.news.items[i]; item.result != nil {
			results = append(results, item.resultAt(now))
		}
	}
	return results
}

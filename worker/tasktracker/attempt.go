package tasktracker

import (
	"container/list"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/resource"
	"github.com/stoker/stoker/common/units"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// Attempt is one placement on this node. Its exported fields never change, so any goroutine may read them.
type Attempt struct {
	Ticket    ids.Serial
	Task      ids.Task
	Number    uint32
	Input     *string // nil if the job has no inputs
	Job       *stokerv1.JobOrder
	Resources resource.Set

	line  *line // where it is now
	place *list.Element

	since        time.Duration // when it arrived, and then when it started
	prescheduled bool
	timeLimit    time.Duration // 0: none
	warned       bool
	signals      []*stokerv1.Signal // ordered before it started
	ending       stokerv1.Cause     // why the worker is ending it, if it is
	killAt       time.Duration      // while ending; Never once it is killed
}

// Exit is how an attempt's processes ended, or why they did not start.
type Exit struct {
	Cause       stokerv1.Cause
	Code        int32
	Signal      int32
	Detail      string
	OutputBytes uint64
	CPUTime     time.Duration
	PeakMemory  units.Bytes // 0: not measured
}

func (a *Attempt) result(now time.Duration, exit Exit) *stokerv1.Result {
	if a.ending != stokerv1.Cause_CAUSE_UNSPECIFIED {
		exit.Cause = a.ending
	}
	return &stokerv1.Result{
		Ticket:          uint64(a.Ticket),
		Outcome:         &stokerv1.Outcome{Cause: exit.Cause, ExitCode: exit.Code, Signal: exit.Signal, Detail: exit.Detail},
		Ran:             durationpb.New(now - a.since),
		Prescheduled:    a.prescheduled,
		OutputBytes:     exit.OutputBytes,
		CpuTime:         durationpb.New(exit.CPUTime),
		PeakMemoryBytes: int64(exit.PeakMemory),
	}
}

func (a *Attempt) leave() {
	if a.line != nil {
		a.line.attempts.Remove(a.place)
		a.line, a.place = nil, nil
	}
}

// line keeps attempts in order of arrival. An attempt is in one line at a time.
type line struct{ attempts list.List }

// push moves an attempt to the end of this line.
func (l *line) push(attempt *Attempt) {
	attempt.leave()
	attempt.line, attempt.place = l, l.attempts.PushBack(attempt)
}

func (l *line) len() int                  { return l.attempts.Len() }
func (l *line) has(attempt *Attempt) bool { return attempt.line == l }
func (l *line) first() *Attempt           { return l.attempts.Front().Value.(*Attempt) }

// all yields the attempts in order. The one that was yielded may leave meanwhile.
func (l *line) all() iter.Seq[*Attempt] {
	return func(yield func(*Attempt) bool) {
		for place := l.attempts.Front(); place != nil; {
			attempt := place.Value.(*Attempt)
			place = place.Next()
			if !yield(attempt) {
				return
			}
		}
	}
}

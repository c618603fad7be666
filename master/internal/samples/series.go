package samples

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stoker/stoker/rpc/stokerv1"
)

// series is the latest stepsPerPeriod steps of one length.
type series struct {
	step  time.Duration
	steps []*totals
}

// totals sums the samples of one step.
type totals struct {
	began                    time.Time
	samples                  int
	capacity, held, reserved int64
	classes                  map[string]classTotals
	counters                 *stokerv1.Counters
}

type classTotals struct {
	runningCPUs  int64
	waitingTasks uint64
	longestWait  time.Duration
}

func (s *series) add(status *stokerv1.GetStatusResponse, now time.Time) {
	began := now.Truncate(s.step)
	// A clock that was set back leaves steps in the future.
	s.steps = slices.DeleteFunc(s.steps, func(t *totals) bool {
		return t.began.After(began) || began.Sub(t.began) >= s.step*stepsPerPeriod
	})
	if len(s.steps) == 0 || !s.steps[len(s.steps)-1].began.Equal(began) {
		s.steps = append(s.steps, &totals{began: began, classes: map[string]classTotals{}, counters: status.GetCounters()})
	}
	s.steps[len(s.steps)-1].add(status, now)
}

func (s *series) since(from time.Time) (samples []*stokerv1.Sample) {
	for _, t := range s.steps {
		if t.began.Add(s.step).After(from) {
			samples = append(samples, t.mean())
		}
	}
	return samples
}

func (t *totals) add(status *stokerv1.GetStatusResponse, now time.Time) {
	t.samples++
	t.capacity += status.GetCapacity().GetCpus()
	t.held += status.GetHeld().GetCpus()
	t.reserved += status.GetReserved().GetCpus()
	for _, class := range status.GetClasses() {
		if class.GetUnfinishedJobs() == 0 {
			continue
		}
		sum := t.classes[class.GetClass()]
		sum.runningCPUs += class.GetRunningCpus()
		sum.waitingTasks += class.GetWaitingTasks()
		if oldest := class.GetOldestWaiting(); oldest != nil {
			sum.longestWait = max(sum.longestWait, now.Sub(oldest.AsTime()))
		}
		t.classes[class.GetClass()] = sum
	}
}

func (t *totals) mean() *stokerv1.Sample {
	n := float64(t.samples)
	m := &stokerv1.Sample{
		At: timestamppb.New(t.began), Counters: t.counters,
		CapacityCpus: float64(t.capacity) / n, HeldCpus: float64(t.held) / n, ReservedCpus: float64(t.reserved) / n,
	}
	for _, class := range slices.Sorted(maps.Keys(t.classes)) {
		sum := t.classes[class]
		m.Classes = append(m.Classes, &stokerv1.ClassSample{
			Class: class, RunningCpus: float64(sum.runningCPUs) / n, WaitingTasks: float64(sum.waitingTasks) / n, LongestWait: durationpb.New(sum.longestWait),
		})
	}
	return m
}

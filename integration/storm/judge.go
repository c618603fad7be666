package main

import (
	"fmt"
	"slices"

	"github.com/stoker/stoker/rpc/stokerv1"
)

// maxExamples bounds how many wrong tasks are shown.
const maxExamples = 10

// runs is what one task wrote of itself: the numbers of the attempts that started, and that reached their end.
type runs struct{ started, ended []uint32 }

func readRuns(lines []string) map[uint32]runs {
	byIndex := map[uint32]runs{}
	for _, line := range lines {
		var event string
		var index, attempt uint32
		_, _ = fmt.Sscan(line, &event, &index, &attempt) // a garbled line counts as a run of task 0, which no job has
		r := byIndex[index]
		if event == "end" {
			r.ended = append(r.ended, attempt)
		} else {
			r.started = append(r.started, attempt)
		}
		byIndex[index] = r
	}
	return byIndex
}

// tally compares the tasks' record with the cluster's.
type tally struct {
	tasks, prescheduled int
	// A worker fault may cause these.
	lostAttempts, rerun, givenUp int
	// Nothing may cause these.
	lost, repeated int
	examples       []string
}

func (t *tally) judge(name string, once bool, tasks []*stokerv1.Task, record map[uint32]runs) {
	wrong := func(count *int, index uint32, what string, task *stokerv1.Task) {
		if *count++; len(t.examples) < maxExamples {
			t.examples = append(t.examples, fmt.Sprintf("task %d of %s %s: it recorded %+v, and the cluster says %v", index, name, what, record[index], task))
		}
	}
	for _, task := range tasks {
		t.tasks++
		r, lostAttempts := record[task.Index], 0
		for _, attempt := range task.Attempts {
			if attempt.GetOutcome().GetCause() == stokerv1.Cause_CAUSE_LOST {
				lostAttempts++
			}
			if attempt.Prescheduled && attempt.Final {
				t.prescheduled++
			}
		}
		t.lostAttempts += lostAttempts

		last := uint32(len(task.Attempts))
		switch {
		case task.State == stokerv1.State_STATE_SUCCEEDED && slices.Contains(r.ended, last):
		case once && task.GetOutcome().GetCause() == stokerv1.Cause_CAUSE_LOST:
			t.givenUp++
		default:
			wrong(&t.lost, task.Index, "was lost", task)
		}
		// Each run is an attempt of its own, and only a lost attempt may be followed by another.
		distinct := slices.Compact(slices.Sorted(slices.Values(r.started)))
		switch {
		case len(r.started) <= 1:
		case once || len(distinct) < len(r.started) || len(r.started) > lostAttempts+1:
			wrong(&t.repeated, task.Index, "was repeated", task)
		default:
			t.rerun++
		}
		delete(record, task.Index)
	}
	for index := range record {
		wrong(&t.lost, index, "is unknown to the cluster", nil)
	}
}

func (t *tally) complaints(p plan) []string {
	complaints := t.examples
	if t.tasks != p.tasks {
		complaints = append(complaints, fmt.Sprintf("the cluster knows %d of the %d tasks", t.tasks, p.tasks))
	}
	if t.lostAttempts > 0 && !p.workerFaults {
		complaints = append(complaints, fmt.Sprintf("master faults alone cost %d attempts", t.lostAttempts))
	}
	return complaints
}

func (t tally) String() string {
	return fmt.Sprintf(`%8d  tasks
%8d    started from a lease
%8d    ran again, as the attempt before was lost with its worker
%8d    were --no-requeue, and reported as lost with their worker
%8d    lost
%8d    repeated
`, t.tasks, t.prescheduled, t.rerun, t.givenUp, t.lost, t.repeated)
}

package main

import (
	"context"
	"fmt"

	"github.com/stoker/stoker/integration/internal/cluster"
	"github.com/stoker/stoker/rpc/stokerv1"
)

const (
	// longTasks of each round's share run for long enough to span its faults.
	longTasks        = 2
	minTasksPerFault = 10
)

// batch is one submission. Its tasks append to the file of its name, so a job that was made twice shows there too.
type batch struct {
	name string
	once bool // --no-requeue
	job  cluster.Job
}

// submitShare submits a round's tasks, and returns in the midst of them, with the leader of that moment noted.
func (s *storm) submitShare(round, tasks int) []*batch {
	once := tasks / 5
	short := tasks - once - longTasks
	batches := []*batch{
		s.submit(fmt.Sprint("long.", round), longTasks, s.random.IntN(2) == 0, "sleep 2;"),
		s.submit(fmt.Sprint("once.", round), once, true, ""),
		s.submit(fmt.Sprint("short.", round), short, false, ""),
	}
	// Two lines a task. Even after the fault, at least half of the short tasks are still to run.
	watched, lines := batches[2], 1+s.random.IntN(short)
	if s.random.IntN(3) == 0 {
		watched, lines = batches[1], 1+s.random.IntN(once/2)
	}
	s.leader = s.Leader()
	s.Await("work to start", func() bool {
		// Tasks that were sent to a dead worker, and must not run twice, write nothing.
		return len(s.Lines(watched.name)) >= lines || watched.once && watched.job.Get().EndedAt != nil
	})
	return batches
}

func (s *storm) submit(name string, tasks int, once bool, work string) *batch {
	reply := cluster.Must(s.Client.Jobs().Submit(context.Background(), &stokerv1.SubmitRequest{Spec: &stokerv1.JobSpec{
		Name: name, Dir: s.Dir, NoRequeue: once, Array: []*stokerv1.IndexSpan{{First: 1, Last: uint32(tasks)}},
		Command: []string{"sh", "-c", `run="$STOKER_TASK_INDEX $STOKER_ATTEMPT"; echo start $run >> $0;` + work + `echo end $run >> $0`, name},
	}}))(s.t)
	return &batch{name, once, s.Job(reply.Job)}
}

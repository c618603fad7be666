package report_test

import (
	"math"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/stoker/stoker/master/jobtracker"
	"github.com/stoker/stoker/rpc/stokerv1"
)

func tally(tasks []*stokerv1.Task, first, last uint32) *stokerv1.TaskCounts {
	n := &stokerv1.TaskCounts{}
	for _, task := range tasks {
		if task.GetIndex() < first || task.GetIndex() > last {
			continue
		}
		n.Total++
		*[]*uint32{&n.Waiting, &n.Running, &n.Succeeded, &n.Failed, &n.Cancelled}[task.GetState()-stokerv1.State_STATE_WAITING]++
		if task.GetLeasedTo() != "" {
			n.Leased++
		}
	}
	return n
}

func TestTheMapAgreesWithTasks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawCluster(t)
		if c.oneIn(10) {
			spec := c.shape()
			spec.Array = []*stokerv1.IndexSpan{{First: 0, Last: 14, Step: 1}, {First: 20, Last: 3020, Step: 3}}
			do(c, admin, (*jobtracker.Turn).Submit, &stokerv1.SubmitRequest{Spec: spec})
			c.beat()
			c.beat()
		}
		for _, job := range c.jobs() {
			tasks, first, last := c.tasks(job.ID), one[uint32](c, 0, 2, 5), one[uint32](c, math.MaxUint32, 4, 12)
			left := tally(tasks, first, last).GetTotal()
			for _, cell := range must(c.view(admin).GetTaskMap(&stokerv1.GetTaskMapRequest{Job: uint64(job.ID), First: first, Last: &last})).GetCells() {
				if want := tally(tasks, cell.GetFirst(), cell.GetLast()); !proto.Equal(cell.GetTasks(), want) {
					t.Fatalf("job %d has the cell %v, want %v", job.ID, cell, want)
				}
				left -= cell.GetTasks().GetTotal()
			}
			if left != 0 {
				t.Fatalf("the map of job %d from %d to %d is off by %d tasks", job.ID, first, last, int32(left))
			}
		}
	})
}

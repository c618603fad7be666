package jobtracker_test

import (
	"testing"
	"time"

	"github.com/stoker/stoker/rpc/stokerv1"
)

func TestTheTimelineShowsWhenEachNodeWasBusy(t *testing.T) {
	c := newCluster(t)
	a := c.addNode("a", 2)
	job := c.submit(alice, "tasks: 2")
	c.skip(50 * time.Millisecond)
	a.fail("1_1").report()
	c.skip(70 * time.Millisecond) // which makes each of the 120 steps a millisecond
	timeline, err := c.view(bob).GetTimeline(&stokerv1.GetTimelineRequest{Job: job})
	if err != nil || len(timeline.GetNodes()) != 1 {
		t.Fatalf("got %v, %v", timeline, err)
	}
	lane := timeline.GetNodes()[0]
	equal(t, [3]float32{lane.GetRunning()[0], lane.GetRunning()[48], lane.GetRunning()[119]}, [3]float32{2, 2, 1})
	equal(t, lane.GetFailures()[49]+lane.GetFailures()[50], 1)
}

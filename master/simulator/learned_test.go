package simulator_test

import (
	"testing"
	"time"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/master/simulator"
)

func by(user ids.User, job simulator.Job) simulator.Job {
	job.User = user
	return job
}

func TestLearnedOrderGoesByPastRunsAndNotByLimits(t *testing.T) {
	jobs := local([]simulator.Job{
		by("quick", job(0, 10, 5000, 1)), by("slow", job(10, 1000, 1000, 1)),
		by("other", job(2000, 100, 100, 1)), by("slow", job(2001, 1000, 1000, 1)), by("quick", job(2002, 10, 5000, 1)),
	})
	for order, want := range map[string]time.Duration{"shortest": 1098 * time.Second, "learned": 109 * time.Second} {
		if got := replay(t, pool(1), jobs, "queue.order="+order).All.MaxWait; got != want {
			t.Errorf("%s: the longest wait is %v, want %v", order, got, want)
		}
	}
}

func TestLearnedOrderEarmarksForAShortWideJobBeforeTheGuard(t *testing.T) {
	// Narrow jobs overlap, so that the pool is never empty until the last has ended, at 10,100 s.
	jobs := []simulator.Job{by("wide", job(1, 8, 8, 2))}
	for at := time.Duration(0); at < 10_000; at += 100 {
		jobs = append(jobs, job(at, 200, 200, 1))
	}
	for guard, want := range map[string]time.Duration{"1d": 199 * time.Second, "off": 10_099 * time.Second} {
		if got := replay(t, pool(2), local(jobs), "queue.order=learned", "queue.guard="+guard).All.MaxWait; got != want {
			t.Errorf("guard %s: the longest wait is %v, want %v", guard, got, want)
		}
	}
}

//go:build linux

package main

import (
	"sync"
	"time"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/integration/internal/cluster"
	"github.com/stoker/stoker/rpc/stokerv1"
)

type scaleResult struct {
	microsecondsPerTask, filled float64
	lost                        uint64
}

// thousandsOfWorkers runs both sizes at once, since it compares CPU time and most of the minute is waiting.
func thousandsOfWorkers(t cluster.T) []figure {
	var small scaleResult
	var running sync.WaitGroup
	running.Go(func() { small = scaleTo(t, 500) })
	large := scaleTo(t, 5000)
	running.Wait()
	return []figure{
		{work: "5,000 stand-in workers of 64 CPUs, one master, tasks of a minute: its CPU time", value: large.microsecondsPerTask, unit: "µs a task",
			beside: "500 workers", reference: small.microsecondsPerTask, target: atMost(2)},
		{work: "The same: slots filled, after a `kill -9` of the master and a whole wave of tasks", value: large.filled, unit: "%", target: atLeast(100)},
		{work: "The same: attempts lost", value: float64(large.lost), target: atMost(0)},
	}
}

// scaleTo fills the cluster, restarts the master, and measures until every slot has been filled again.
func scaleTo(t cluster.T, nodes int) scaleResult {
	const nodeCPUs = 64
	c := cluster.Start(t, cluster.Options{Masters: 1})
	defer c.Close()
	aboutAMinute := func(task ids.Task) time.Duration {
		return 50*time.Second + time.Duration(task.Index*7919%20_000)*time.Millisecond
	}
	defer startStandIns(t, c, nodes, nodeCPUs, aboutAMinute)()
	master, all := c.Masters[0], uint32(nodes*nodeCPUs)
	job := c.Job(submit(t, c.Client, specOf(10*int(all))))
	job.AwaitRunning(all)
	spent := cpuTime(t, master)
	master.Restart()
	counts := job.Await("a wave of tasks", func(n *stokerv1.TaskCounts) bool { return n.GetSucceeded() >= all }).GetTasks()
	spent += cpuTime(t, master)
	status := c.Status()
	return scaleResult{
		microsecondsPerTask: float64(spent.Microseconds()) / float64(counts.GetSucceeded()),
		filled:              100 * float64(status.GetUsed().GetCpus()) / float64(all), lost: status.GetCounters().GetAttemptsLost(),
	}
}

package main

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stoker/stoker/integration/internal/cluster"
)

const (
	workers = 4
	// lostAfter is short enough for some worker faults to outlast it. Without those it keeps its default.
	lostAfter = 4 * time.Second
)

// plan is what the command line asks for.
type plan struct {
	seed                   uint64
	masters, faults, tasks int
	workerFaults           bool
}

// storm is a plan being carried out. The seed fixes which faults come and how long they last, but not what they meet.
type storm struct {
	*cluster.Cluster
	t      cluster.T
	random *rand.Rand
	leader *cluster.Member // when the round began
}

// run goes round by round: it submits a share of the work, strikes while that runs, and mends.
func (p plan) run(t cluster.T, out io.Writer) {
	options := cluster.Options{Masters: p.masters, Workers: workers, Cuttable: true}
	if p.workerFaults {
		options.Set = []string{"worker.lost_after=" + lostAfter.String()}
	}
	s := &storm{Cluster: cluster.Start(t, options), t: t, random: rand.New(rand.NewPCG(p.seed, 0))}
	began, callers := time.Now(), startCallers(t, s.Cluster, p.seed)
	var batches []*batch
	struck := map[string]int{}
	for done := 0; done < p.faults; {
		faults := []fault{pick(s.random, masterFaults)}
		if done+1 < p.faults && s.random.IntN(4) == 0 {
			faults = append(faults, pick(s.random, masterFaults))
		}
		share := p.tasks*(done+len(faults))/p.faults - p.tasks*done/p.faults
		done += len(faults)
		length := s.faultLength()
		if p.workerFaults && s.random.IntN(2) == 0 {
			faults = append(faults, pick(s.random, workerFaults))
			length += time.Duration(s.random.IntN(3)/2) * lostAfter
		}
		batches = append(batches, s.submitShare(done, share)...)

		var names []string
		for _, f := range faults {
			f.strike(s)
			struck[f.name]++
			names = append(names, f.name)
		}
		t.Logf("%s %d/%d: %s, for %v; %s led", time.Now().Format("15:04:05.000"), done, p.faults, strings.Join(names, " + "), length, s.leader.Name)
		time.Sleep(length)
		s.mend()
	}
	s.AwaitQuorum()
	calls := callers.stop()

	var total tally
	for _, b := range batches {
		b.job.Wait()
	}
	s.awaitIdle()
	for _, b := range batches {
		total.judge(b.name, b.once, b.job.Tasks(), readRuns(s.Lines(b.name)))
	}
	for _, complaint := range slices.Concat(total.complaints(p), checkHistory(calls)) {
		t.Errorf("%s", complaint)
	}

	fmt.Fprintf(out, "seed %d, %d masters, %d workers, %v\n", p.seed, p.masters, workers, time.Since(began).Round(time.Second))
	for _, name := range slices.Sorted(maps.Keys(struck)) {
		fmt.Fprintf(out, "%8d  %s\n", struck[name], name)
	}
	fmt.Fprintf(out, "%8d  spells of leadership\n%8d  calls checked for linearizability\n%v", countSpells(s.Cluster), len(calls), total)
}

// faultLength is as often shorter than an election as it is longer, and now and then outlasts a connection's patience.
func (s *storm) faultLength() time.Duration {
	limit := pick(s.random, []int{300, 300, 1500, 1500, 1500, 5000})
	return time.Duration(s.random.IntN(limit)) * time.Millisecond
}

// mend waits for nothing, so the next round meets masters that are still catching up.
func (s *storm) mend() {
	s.Heal()
	for _, m := range s.Members() {
		if m.Running() {
			m.Resume()
		} else {
			m.Start()
		}
	}
}

// awaitIdle lets a task that runs once too often show in the record: each node runs one more that takes all its CPUs.
func (s *storm) awaitIdle() {
	for _, m := range s.Workers {
		s.Submit("--on", "node="+m.Name, "--cpus", fmt.Sprint(m.Settings.Worker.CPUs), "--", "true").Succeed()
	}
}

func countSpells(c *cluster.Cluster) (spells int) {
	for _, m := range c.Masters {
		spells += strings.Count(m.Log(), "master: leading:")
	}
	return spells
}

func pick[V any](random *rand.Rand, values []V) V { return values[random.IntN(len(values))] }

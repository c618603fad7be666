//go:build linux

// Bench measures Stoker beside its peers, and prints the ratios as a Markdown table.
//
//	go run ./integration/bench [-only REGEXP] [-runs 3] [-chart FILE.svg]
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"

	"github.com/stoker/stoker/integration/internal/cluster"
)

// A trial takes one measurement of each of its figures, with the references, in one go.
type trial struct {
	name string
	run  func(cluster.T) []figure
}

var trials = []trial{
	{"true", shortTasks},
	{"sleep", sleepingTasks},
	{"periodic", periodicHeartbeats},
	{"slurm", besideSlurm},
	{"submits", singleSubmits},
	{"masters", mastersAlone},
	{"scale", thousandsOfWorkers},
	{"array", hugeArray},
	{"queue", deepQueue},
	{"history", longHistory},
	{"simulate", simulateTrace},
	{"footprint", footprint},
	{"gain", preschedulingGain},
	{"locality", locality},
}

var tracePath = flag.String("trace", "", "the LCG log of the Parallel Workloads Archive, for the simulate trial")

func main() {
	only := flag.String("only", "", "run only the trials whose names match this regular expression")
	runs := flag.Int("runs", 3, "how often to run each trial; the run with the median ratio is shown")
	chart := flag.String("chart", "", "draw the rates of short tasks to this SVG file")
	flag.Parse()
	cluster.Main(func(t cluster.T) {
		wanted := cluster.Must(regexp.Compile(*only))(t)
		var all []figure
		fmt.Println("| Work | Stoker | Beside | | Ratio | Target | Met |\n|---|---|---|---|---|---|---|")
		for _, trial := range trials {
			if !wanted.MatchString(trial.name) {
				continue
			}
			var results [][]figure
			for range max(*runs, 1) {
				results = append(results, trial.run(t))
			}
			for _, f := range medians(results) {
				fmt.Println(f)
				all = append(all, f)
			}
		}
		if *chart != "" {
			cluster.Check(t, os.WriteFile(*chart, drawChart(all), 0o644))
		}
	})
}

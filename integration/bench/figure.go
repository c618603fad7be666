//go:build linux

package main

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// figure is a measurement of Stoker beside a reference. With no reference, the target is for the value itself.
type figure struct {
	work      string
	value     float64
	unit      string
	beside    string
	reference float64
	target    target
	// bar labels the value in the chart, and besideBar the reference.
	bar, besideBar string
}

// target is a bound. The zero value is none.
type target struct {
	bound    float64
	relation string
}

func atLeast(bound float64) target { return target{bound, "≥"} }
func atMost(bound float64) target  { return target{bound, "≤"} }

const tasksPerSecond = "tasks/s"

func (f figure) score() float64 {
	if f.beside == "" {
		return f.value
	}
	return f.value / f.reference
}

func (f figure) String() string {
	var reference, ratio, goal, met string
	scale := " " + f.unit
	if f.beside != "" {
		reference, ratio, scale = number(f.reference)+" "+f.unit, number(f.score())+"×", "×"
	}
	if f.target.relation != "" {
		goal, met = f.target.relation+" "+humanize.Ftoa(f.target.bound)+scale, "**no**"
		if f.score() == f.target.bound || f.score() > f.target.bound == (f.target.relation == "≥") {
			met = "yes"
		}
	}
	return "| " + strings.Join([]string{f.work, number(f.value) + " " + f.unit, f.beside, reference, ratio, goal, met}, " | ") + " |"
}

func number(x float64) string {
	if x >= 100 {
		return humanize.Comma(int64(math.Round(x)))
	}
	return strconv.FormatFloat(x, 'g', 3, 64)
}

// medians picks, for each figure, the run in which it came out in the middle.
func medians(runs [][]figure) (middle []figure) {
	for i := range runs[0] {
		var samples []figure
		for _, run := range runs {
			samples = append(samples, run[i])
		}
		slices.SortFunc(samples, func(a, b figure) int { return cmp.Compare(a.score(), b.score()) })
		middle = append(middle, samples[len(samples)/2])
	}
	return middle
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

func rate(tasks int, work func()) float64 { return float64(tasks) / timed(work).Seconds() }

// typicalMilliseconds is the median over some repeats of something quick.
func typicalMilliseconds(repeats int, work func()) float64 {
	var times []time.Duration
	for range repeats {
		times = append(times, timed(work))
	}
	slices.Sort(times)
	return times[repeats/2].Seconds() * 1000
}

package samples

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stoker/stoker/rpc/stokerv1"
)

var midnight = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func running(cpus int64) *stokerv1.GetStatusResponse {
	return &stokerv1.GetStatusResponse{Classes: []*stokerv1.ClassStatus{{Class: "local", UnfinishedJobs: uint32(cpus), RunningCpus: cpus}}}
}

func list(t *testing.T, r *Recorder, period time.Duration, now time.Time) []*stokerv1.Sample {
	t.Helper()
	response, err := r.List(&stokerv1.ListSamplesRequest{Period: durationpb.New(period)}, now)
	if err != nil {
		t.Fatal(err)
	}
	return response.GetSamples()
}

func TestALongerStepHasTheMeanOfItsSamples(t *testing.T) {
	r := NewRecorder()
	for i, cpus := range []int64{8, 0, 0, 4} {
		r.record(running(cpus), midnight.Add(time.Duration(i)*interval))
	}
	now := midnight.Add(time.Minute)
	fine, coarse := list(t, r, shortestPeriod, now), list(t, r, time.Hour, now)
	if len(fine) != 4 || len(coarse) != 1 || coarse[0].GetClasses()[0].GetRunningCpus() != 3 {
		t.Errorf("got %v and %v", fine, coarse)
	}
}

func TestTheHistoryIsBoundedAndInOrder(t *testing.T) {
	r, now := NewRecorder(), midnight
	for ; now.Sub(midnight) < 2*longestPeriod; now = now.Add(5 * time.Minute) {
		r.record(running(1), now)
	}
	for _, s := range r.series {
		if len(s.steps) > stepsPerPeriod {
			t.Errorf("%d steps of %v are kept", len(s.steps), s.step)
		}
	}
	now = now.Add(-3 * time.Hour) // the clock is set back
	r.record(running(1), now)
	week := list(t, r, longestPeriod, now)
	if last := week[len(week)-1].GetAt().AsTime(); len(week) < stepsPerPeriod-5 || last.After(now) {
		t.Errorf("the week has %d samples, and at %v it ends with %v", len(week), now, last)
	}
}

func TestAPeriodThatIsNotKeptIsRefused(t *testing.T) {
	for _, period := range []time.Duration{-time.Second, longestPeriod + time.Second} {
		if _, err := NewRecorder().List(&stokerv1.ListSamplesRequest{Period: durationpb.New(period)}, midnight); err == nil {
			t.Errorf("%v was accepted", period)
		}
	}
}

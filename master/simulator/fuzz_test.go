package simulator

import (
	"strings"
	"testing"
)

func FuzzReadTrace(f *testing.F) {
	f.Add("; a comment\n1 0 5 100 4 -1 -1 4 200 1024 1 7 1 1 1 1 -1 -1\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		jobs, err := ReadTrace(strings.NewReader(text))
		if (err == nil) != (len(jobs) > 0) {
			t.Fatalf("%d jobs, and %v", len(jobs), err)
		}
		for _, job := range jobs {
			if max(job.Submitted, job.Run, job.TimeLimit) > maxTraceTime || job.CPUs > maxTaskCPUs {
				t.Errorf("past the limits: %+v", job)
			}
		}
	})
}

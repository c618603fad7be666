package scheduler

import (
	"cmp"
	"math"
	"time"

	"github.com/stoker/stoker/config"
	"github.com/stoker/stoker/master/state"
)

// Estimate returns what ranks a new job within its class, or 0 to leave that to its time limit.
func Estimate(s *state.State, settings *config.Settings, job *state.Job) time.Duration {
	if settings.Queue.Order != config.OrderLearned {
		return 0
	}
	runs := s.RecentRuns(job.Owner)
	if len(runs) < 2 {
		return 0
	}
	return min(time.Duration(runs[0].GetRan()+runs[1].GetRan())/2, cmp.Or(job.TimeLimit(), math.MaxInt64))
}

package scheduler

import (
	"cmp"
	"math"
	"time"

	"github.com/stoker/stoker/config"
	"github.com/stoker/stoker/master/state"
	"github.com/stoker/stoker/master/state/statepb"
)

// Estimate returns what ranks a new job within its class, or 0 to leave that to its time limit.
func Estimate(s *state.State, settings *config.Settings, m *statepb.Submission) time.Duration {
	if settings.Queue.Order != config.OrderLearned {
		return 0
	}
	runs := s.RecentRuns(state.OwnerOf(m))
	if len(runs) < 2 {
		return 0
	}
	return min(time.Duration(runs[0].GetRan()+runs[1].GetRan())/2, cmp.Or(m.GetSpec().GetTimeLimit().AsDuration(), math.MaxInt64))
}

package leader

import (
	"context"
	"time"

	"github.com/stoker/stoker/master/state"
)

// A watcher looks at watchBurst states as soon as they are committed, which is all that a short job on a quiet cluster
// needs, and after that at one every watchInterval.
const (
	watchInterval = 50 * time.Millisecond
	watchBurst    = 5
)

// Watch calls look with the state that Read would return, and then with later ones, until it is done or fails. It skips
// states when they come quickly. It fails as Unavailable when the Loop ends.
func (l *Loop) Watch(ctx context.Context, look func(*state.State) (done bool, err error)) error {
	if _, err := l.Read(ctx); err != nil {
		return err
	}
	var rested time.Time // when the whole burst is available again
	for {
		current := l.published.Load()
		if done, err := look(current.state); done || err != nil {
			return err
		}
		if now := time.Now(); rested.Before(now) {
			rested = now
		}
		rested = rested.Add(watchInterval)
		if pause := time.Until(rested) - watchBurst*watchInterval; pause > 0 {
			if _, err := await(ctx, l, time.After(pause)); err != nil {
				return err
			}
		}
		if _, err := await(ctx, l, current.replaced); err != nil {
			return err
		}
	}
}

package leader

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/stoker/stoker/master/jobtracker"
	"github.com/stoker/stoker/master/state"
)

// Change has op decided in a turn, and returns its reply once that turn is committed. Size is the request's, in bytes.
func Change[R proto.Message](ctx context.Context, l *Loop, caller state.Caller, size int, op func(*jobtracker.Turn) (jobtracker.Reply[R], error)) (response R, err error) {
	var (
		reply    jobtracker.Reply[R]
		result   R
		refusal  error
		answered = make(chan bool, 1)
	)
	err = l.inbox.addRequest(&request{
		caller: caller,
		size:   size,
		decide: func(turn *jobtracker.Turn) { reply, refusal = op(turn) },
		answer: func(committed bool) {
			if refusal == nil {
				result = reply()
			}
			answered <- committed
		},
	})
	if err != nil {
		return response, err
	}
	committed, err := await(ctx, l, answered)
	if err == nil && !committed {
		// A turn that changed nothing was only a read, and may have been of a deposed leader's state.
		_, err = l.Read(ctx)
	}
	if err != nil {
		return response, err
	}
	return result, refusal
}

type restore struct {
	backup *state.State
	paused chan int
}

// Restore replaces the cluster's state by a backup's, and returns how many jobs that paused. It ends the Loop, so that every worker
// and watcher starts afresh with the next.
func (l *Loop) Restore(ctx context.Context, backup *state.State) (int, error) {
	request := &restore{backup, make(chan int, 1)}
	select {
	case l.restores <- request:
		return await(ctx, l, request.paused)
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-l.ctx.Done():
		return 0, l.seat.Unavailable()
	}
}

func (l *Loop) restore(request *restore) error {
	restored, paused := jobtracker.Restore(request.backup, l.State(), time.Now())
	if err := l.term.Replace(restored); err != nil {
		return err
	}
	request.paused <- paused
	return errors.New("a backup was restored")
}

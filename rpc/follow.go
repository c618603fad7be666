package rpc

import (
	"context"
	"iter"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/stoker/stoker/rpc/stokerv1"
)

// FollowJob is WatchJob, resumed from its cursor whenever the stream breaks. It ends with the job, or with one error.
// Once any call of this Client has reached the leader, it looks for the next leader until ctx ends.
func (c *Client) FollowJob(ctx context.Context, request *stokerv1.WatchJobRequest) iter.Seq2[*stokerv1.WatchJobResponse, error] {
	return follow(ctx, c, c.Jobs().WatchJob, request, func(next *stokerv1.WatchJobRequest, seen *stokerv1.WatchJobResponse) {
		next.Cursor = seen.GetCursor()
	})
}

// FollowEvents is WatchEvents, resumed as FollowJob is, with no event missed or repeated. It ends only with an error.
func (c *Client) FollowEvents(ctx context.Context, request *stokerv1.WatchEventsRequest) iter.Seq2[*stokerv1.WatchEventsResponse, error] {
	return follow(ctx, c, c.Gateway().WatchEvents, request, func(next *stokerv1.WatchEventsRequest, seen *stokerv1.WatchEventsResponse) {
		next.Cursor = new(seen.GetCursor())
	})
}

func follow[Request proto.Message, Response any](
	ctx context.Context,
	c *Client,
	open func(context.Context, Request) (*connect.ServerStreamForClient[Response], error),
	first Request,
	advance func(next Request, seen *Response),
) iter.Seq2[*Response, error] {
	return func(yield func(*Response, error) bool) {
		request := proto.CloneOf(first)
		search := c.newSearch(c.connectTimeout)
		if c.connected.Load() {
			search.timeout = 0
		}
		// read returns nil when there is no more to do.
		read := func() error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			stream, err := open(ctx, request)
			if err != nil {
				return err
			}
			defer stream.Close()
			for stream.Receive() {
				search = c.newSearch(0)
				advance(request, stream.Msg())
				if !yield(stream.Msg(), nil) {
					cancel() // or Close would read on
					return nil
				}
			}
			return stream.Err()
		}
		for {
			err := read()
			if connect.CodeOf(err) == connect.CodeUnavailable {
				if err = search.pause(ctx, err); err == nil {
					continue
				}
			}
			if err != nil {
				yield(nil, err)
			}
			return
		}
	}
}

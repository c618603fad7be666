package rpc

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/stoker/stoker/common/timing"
)

// leaderFinder is the interceptor that sends each call to the leader.
type leaderFinder struct{ *Client }

func (f leaderFinder) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		if request.Spec().IdempotencyLevel != connect.IdempotencyNoSideEffects && request.Header().Get(IdempotencyKeyHeader) == "" {
			request.Header().Set(IdempotencyKeyHeader, rand.Text())
			defer request.Header().Del(IdempotencyKeyHeader) // sending the same request again is a new call
		}
		search := f.newSearch(f.connectTimeout)
		for {
			address := f.masters.probableLeader()
			response, err := next(sendTo(ctx, address), request)
			if err = f.observe(ctx, address, err); connect.CodeOf(err) != connect.CodeUnavailable {
				return response, err
			}
			if err := search.pause(ctx, err); err != nil {
				return nil, err
			}
		}
	}
}

func (f leaderFinder) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return func(ctx context.Context, spec connect.Spec) connect.StreamingClientConn {
		address := f.masters.probableLeader()
		return &stream{next(sendTo(ctx, address), spec), func(err error) error { return f.observe(ctx, address, err) }}
	}
}

func (leaderFinder) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return next
}

type stream struct {
	connect.StreamingClientConn
	observe func(error) error
}

func (s *stream) Send(message any) error {
	err := s.StreamingClientConn.Send(message)
	if err == nil || errors.Is(err, io.EOF) {
		return err // Receive tells why the stream ended
	}
	return s.observe(err)
}

func (s *stream) Receive(message any) error {
	err := s.StreamingClientConn.Receive(message)
	if errors.Is(err, io.EOF) && connect.CodeOf(err) != connect.CodeUnavailable {
		return err
	}
	return s.observe(err)
}

// observe learns from the outcome of one try. It returns "unavailable" for all that another master may do better.
func (c *Client) observe(ctx context.Context, address string, err error) error {
	if err == nil {
		if !c.connected.Swap(true) {
			c.masters.passOn(address)
		}
		return nil
	}
	code := connect.CodeOf(err)
	if ctx.Err() != nil {
		if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			c.masters.failed(address, "") // short deadlines must not keep a caller with a master that hangs
		}
		return contextError(ctx, nil)
	}
	if connect.IsWireError(err) {
		if code == connect.CodeUnavailable {
			c.masters.failed(address, leaderHint(err))
		}
		return err
	}
	// A broken connection comes with any code, depending on where it broke.
	c.masters.failed(address, "")
	return connect.NewError(connect.CodeUnavailable, fmt.Errorf("%s: %s", address, messageOf(err)))
}

// search paces the tries of one call.
type search struct {
	masters *directory
	began   time.Time
	timeout time.Duration
	tries   int
	cause   error
}

func (c *Client) newSearch(timeout time.Duration) *search {
	return &search{masters: c.masters, began: time.Now(), timeout: timeout}
}

// pause waits before the next try, or returns why there is none.
func (s *search) pause(ctx context.Context, failure error) error {
	// What a master said explains more than a refused connection does.
	if connect.IsWireError(failure) || !connect.IsWireError(s.cause) {
		s.cause = failure
	}
	s.tries++
	addresses, elapsed := s.masters.addresses(), time.Since(s.began)
	if s.tries <= len(addresses) {
		return nil // one quick round, which is also made however short the timeout is
	}
	if s.timeout > 0 && elapsed >= s.timeout {
		return connect.NewError(connect.CodeUnavailable,
			fmt.Errorf("%w within %v at %s (%s)", ErrNoMaster, s.timeout, strings.Join(addresses, ", "), messageOf(s.cause)))
	}
	// Waiting in proportion to the outage adds little to a failover, and asks little of masters in a long one.
	delay := min(max(elapsed/20, 4*time.Millisecond), 500*time.Millisecond)
	if !timing.Sleep(ctx, delay/2+mathrand.N(delay)) {
		return contextError(ctx, s.cause)
	}
	return nil
}

func contextError(ctx context.Context, lastFailure error) error {
	code, err := connect.CodeCanceled, ctx.Err()
	if errors.Is(err, context.DeadlineExceeded) {
		code = connect.CodeDeadlineExceeded
	}
	if lastFailure != nil {
		err = fmt.Errorf("%w while looking for the leader (%s)", err, messageOf(lastFailure))
	}
	return connect.NewError(code, err)
}

func messageOf(err error) string {
	if coded, ok := errors.AsType[*connect.Error](err); ok {
		return coded.Message()
	}
	return err.Error()
}

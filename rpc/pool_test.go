package rpc

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallsShareADialsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unreachable, began := errors.New("unreachable"), time.Now()
		p := newPool(func(context.Context, string) (*http.ClientConn, error) {
			<-time.After(dialTimeout)
			return nil, unreachable
		})
		var calls sync.WaitGroup
		for range 50 {
			calls.Go(func() {
				if _, err := p.reserve(t.Context(), "master:1"); !errors.Is(err, unreachable) {
					t.Errorf("got %v", err)
				}
			})
		}
		if calls.Wait(); time.Since(began) != dialTimeout {
			t.Errorf("the last gave up after %v", time.Since(began))
		}
	})
}

func TestDialOutlivesItsCallButNotItsClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dialing context.Context
		p := newPool(func(ctx context.Context, _ string) (*http.ClientConn, error) {
			dialing = ctx
			<-ctx.Done()
			return nil, ctx.Err()
		})
		call, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := p.reserve(call, "master:1")
		if synctest.Wait(); !errors.Is(err, context.DeadlineExceeded) || dialing.Err() != nil {
			t.Errorf("the call got %v, and the dial %v", err, dialing.Err())
		}
		if p.close(); dialing.Err() == nil {
			t.Error("the dial goes on")
		}
	})
}

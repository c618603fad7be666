package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/master/state"
)

// credential tells who its holder is in a given state. Handlers ask again with the state that they act on, so a token
// that is revoked also ends its open streams.
type credential func(*state.State) (caller state.Caller, held roles, err error)

// presented reads a request's credential. Nothing else looks at how a caller proves who it is.
func (s *server) presented(r *http.Request) (credential, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") || token == "" {
		return nil, connect.NewError(connect.CodeUnauthenticated, errors.New(`no credential: send a token, as "Authorization: Bearer TOKEN"`))
	}
	digest := sha256.Sum256([]byte(token))
	if subtle.ConstantTimeCompare(digest[:], s.clusterToken[:]) == 1 {
		return func(*state.State) (state.Caller, roles, error) {
			return state.Caller{User: s.Account, Class: ids.Local, Administrator: true}, administrator | members, nil
		}, nil
	}
	return func(current *state.State) (state.Caller, roles, error) {
		caller, known := current.Credential(digest, time.Now())
		if !known {
			return caller, 0, connect.NewError(connect.CodeUnauthenticated,
				errors.New("this cluster does not accept the token: it is mistyped, expired, revoked or another cluster's"))
		}
		return caller, roleOf(caller), nil
	}, nil
}

func roleOf(caller state.Caller) roles {
	switch {
	case caller.Class != ids.Local:
		return gateway
	case caller.Administrator:
		return administrator
	}
	return user
}

// admit lets a request through to its route if access allows, before any of its body is read.
func (s *server) admit(r *http.Request) (*visitor, error) {
	holder, err := s.presented(r)
	if err != nil {
		return nil, err
	}
	allowed := access[r.URL.Path]
	caller, held, err := holder(s.Node.State())
	if err != nil && allowed&anybody != 0 {
		// This master may not have heard of the token yet. Only a leader can say that there is none.
		var current *state.State
		if current, err = s.read(r.Context()); err == nil {
			caller, held, err = holder(current)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case allowed == 0:
		return nil, connect.NewError(connect.CodeUnimplemented, fmt.Errorf("this master has no route %.100q", r.URL.Path))
	case allowed&held == 0:
		return nil, connect.NewError(connect.CodePermissionDenied, fmt.Errorf("%s is only for %s", path.Base(r.URL.Path), describe(allowed)))
	}
	return &visitor{holder, caller}, nil
}

func describe(allowed roles) string {
	switch {
	case allowed&user != 0:
		return "local users, not for a grid"
	case allowed&administrator != 0:
		return "administrators"
	}
	return "the cluster's own masters and workers"
}

// visitor is in the context of every request that was admitted.
type visitor struct {
	credential credential
	admittedAs state.Caller
}

type visitorKey struct{}

// callerOf returns who made the request that ctx belongs to.
func callerOf(ctx context.Context, current *state.State) (state.Caller, error) {
	caller, _, err := ctx.Value(visitorKey{}).(*visitor).credential(current)
	return caller, err
}

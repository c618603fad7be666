package jobtracker

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/units"
	"github.com/stoker/stoker/master/state"
	"github.com/stoker/stoker/master/state/statepb"
	"github.com/stoker/stoker/rpc/stokerv1"
)

const defaultTokenValidity = 30 * units.Day

// SetUser changes a local user's caps.
func (t *Turn) SetUser(call Call, req *stokerv1.SetUserRequest) (Reply[*stokerv1.SetUserResponse], error) {
	return onceOnly(t, call.key("set user"), &stokerv1.SetUserResponse{}, func() error {
		if err := ids.CheckName("user", req.GetName()); err != nil {
			return invalid(err)
		}
		owner := state.Owner{Class: ids.Local, User: ids.User(req.GetName())}
		t.draft.SaveUser(&stokerv1.User{Name: req.GetName(), Caps: mergeCaps(t.draft.Caps(owner), req.GetCaps())})
		t.recallAccount(owner)
		return nil
	})
}

// mergeCaps keeps the caps that changes leaves out, and removes those that it makes negative.
func mergeCaps(old, changes *stokerv1.Caps) *stokerv1.Caps {
	merged := &stokerv1.Caps{}
	proto.Merge(merged, old)
	proto.Merge(merged, changes)
	for _, limit := range []**int64{&merged.RunningCpus, &merged.WaitingTasks, &merged.Holds, &merged.ReservedCpus} {
		if *limit != nil && **limit < 0 {
			*limit = nil
		}
	}
	return merged
}

// recallAccount follows a change of caps, which the account's leases may now exceed (P9).
func (t *Turn) recallAccount(account state.Owner) {
	for _, job := range t.draft.LeasedJobs() {
		if job.Owner.Account() == account {
			t.recallLeases(job.ID)
		}
	}
}

// AddToken gives a user a credential.
func (t *Turn) AddToken(call Call, req *stokerv1.AddTokenRequest) (Reply[*stokerv1.AddTokenResponse], error) {
	return once(t, call.key("add token"), func() (uint64, error) {
		user := cmp.Or(req.GetUser(), string(call.Caller.User))
		if !call.Caller.Administrator && (req.GetAdministrator() || user != string(call.Caller.User)) {
			return 0, refuse(connect.CodePermissionDenied, "only an administrator can make a token for another user, or an administrator's token")
		}
		if err := cmp.Or(ids.CheckName("user", user), checkDuration("validity", req.GetValidity()), checkDigest(req.GetTokenSha256())); err != nil {
			return 0, invalid(err)
		}
		tokens := t.draft.Tokens()
		if slices.ContainsFunc(tokens, func(other *statepb.Token) bool { return bytes.Equal(other.GetSha256(), req.GetTokenSha256()) }) {
			return 0, refuse(connect.CodeAlreadyExists, "that token is in use: make up a new one")
		}
		live := len(tokens)
		for _, other := range tokens {
			if state.TimeOf(other.GetToken().GetExpiresAt().AsTime()) <= t.draft.Now {
				t.draft.RemoveToken(other.GetToken().GetId())
				live--
			}
		}
		if live >= maxTokens {
			return 0, refuse(connect.CodeResourceExhausted, "the cluster has %d tokens, which is the limit: revoke some first", maxTokens)
		}
		token := &stokerv1.Token{
			Id: t.draft.LastToken() + 1, User: user, Administrator: req.GetAdministrator(), CreatedAt: t.draft.Now.Message(),
			ExpiresAt: t.draft.Now.Add(cmp.Or(req.GetValidity().AsDuration(), defaultTokenValidity)).Message(),
		}
		t.draft.SaveToken(&statepb.Token{Token: token, Sha256: req.GetTokenSha256()})
		return token.GetId(), nil
	}, func(id uint64) *stokerv1.AddTokenResponse { return &stokerv1.AddTokenResponse{Id: id} })
}

// RevokeToken ends a user's credential.
func (t *Turn) RevokeToken(call Call, req *stokerv1.RevokeTokenRequest) (Reply[*stokerv1.RevokeTokenResponse], error) {
	return onceOnly(t, call.key("revoke token"), &stokerv1.RevokeTokenResponse{}, func() error {
		for _, token := range t.draft.Tokens() {
			if token.GetToken().GetId() == req.GetId() && (call.Caller.Administrator || token.GetToken().GetUser() == string(call.Caller.User)) {
				t.draft.RemoveToken(req.GetId())
				return nil
			}
		}
		return refuse(connect.CodeNotFound, "you have no token %d: list them with \"stoker token list\"", req.GetId())
	})
}

func checkDigest(digest []byte) error {
	if len(digest) != sha256.Size {
		return fmt.Errorf("token_sha256 has %d bytes, not %d", len(digest), sha256.Size)
	}
	return nil
}

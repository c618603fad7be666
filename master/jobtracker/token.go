package jobtracker

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/units"
	"github.com/stoker/stoker/master/state"
	"github.com/stoker/stoker/master/state/statepb"
	"github.com/stoker/stoker/rpc/stokerv1"
)

const (
	defaultTokenValidity = 30 * units.Day
	linkValidity         = 5 * time.Minute
	sessionValidity      = 12 * time.Hour
)

// AddToken gives a user a credential.
func (t *Turn) AddToken(call Call, req *stokerv1.AddTokenRequest) (Reply[*stokerv1.AddTokenResponse], error) {
	return once(t, call.key("add token"), func() (uint64, error) {
		user := cmp.Or(req.GetUser(), string(call.Caller.User))
		if !call.Caller.Administrator && (req.GetAdministrator() || user != string(call.Caller.User)) {
			return 0, refuse(connect.CodePermissionDenied, "only an administrator can make a token for another user, or an administrator's token")
		}
		if err := cmp.Or(ids.CheckName("user", user), checkDuration("validity", req.GetValidity())); err != nil {
			return 0, invalid(err)
		}
		token := &statepb.Token{Token: &stokerv1.Token{User: user, Administrator: req.GetAdministrator()}, Sha256: req.GetTokenSha256()}
		return t.issueToken(token, cmp.Or(req.GetValidity().AsDuration(), defaultTokenValidity))
	}, func(id uint64) *stokerv1.AddTokenResponse { return &stokerv1.AddTokenResponse{Id: id} })
}

// AddSignInLink gives the caller a token for one SignIn.
func (t *Turn) AddSignInLink(call Call, req *stokerv1.AddSignInLinkRequest) (Reply[*stokerv1.AddSignInLinkResponse], error) {
	return once(t, call.key("add link"), func() (uint64, error) {
		return t.issueToken(&statepb.Token{
			Token:  &stokerv1.Token{User: string(call.Caller.User), Administrator: call.Caller.Administrator, Kind: stokerv1.TokenKind_TOKEN_KIND_LINK},
			Sha256: req.GetTokenSha256(), ParentSha256: call.TokenSHA256,
		}, linkValidity)
	}, func(id uint64) *stokerv1.AddSignInLinkResponse {
		return &stokerv1.AddSignInLinkResponse{Id: id, ExpiresAt: t.draft.Token(req.GetTokenSha256()).GetToken().GetExpiresAt()}
	})
}

// SignIn turns the caller's link into a session. It keeps no receipt: a link works once, whatever the key.
func (t *Turn) SignIn(call Call, req *stokerv1.SignInRequest) (Reply[*stokerv1.SignInResponse], error) {
	return onceOnly(t, "", &stokerv1.SignInResponse{}, func() error {
		link := t.draft.Token(call.TokenSHA256)
		if link.GetToken().GetKind() != stokerv1.TokenKind_TOKEN_KIND_LINK {
			return refuse(connect.CodeUnauthenticated, "the link has been used: make another with \"stoker dashboard\"")
		}
		if err := t.checkNewToken(req.GetTokenSha256()); err != nil {
			return err
		}
		session := proto.CloneOf(link)
		session.Sha256, session.Token.Kind = req.GetTokenSha256(), stokerv1.TokenKind_TOKEN_KIND_SESSION
		session.Token.ExpiresAt = t.draft.Now.Add(sessionValidity).Message()
		t.draft.RemoveToken(link.GetToken().GetId())
		t.draft.SaveToken(session)
		return nil
	})
}

// SignOut ends the caller's session.
func (t *Turn) SignOut(call Call, _ *stokerv1.SignOutRequest) (Reply[*stokerv1.SignOutResponse], error) {
	return onceOnly(t, "", &stokerv1.SignOutResponse{}, func() error {
		if session := t.draft.Token(call.TokenSHA256); session != nil {
			t.draft.RemoveToken(session.GetToken().GetId())
		}
		return nil
	})
}

// RevokeToken ends a user's credential, with the links and sessions that came from it.
func (t *Turn) RevokeToken(call Call, req *stokerv1.RevokeTokenRequest) (Reply[*stokerv1.RevokeTokenResponse], error) {
	return onceOnly(t, call.key("revoke token"), &stokerv1.RevokeTokenResponse{}, func() error {
		for _, token := range t.draft.Tokens() {
			if token.GetToken().GetId() == req.GetId() && (call.Caller.Administrator || token.GetToken().GetUser() == string(call.Caller.User)) {
				t.removeTokens(func(other *statepb.Token) bool {
					return other == token || bytes.Equal(other.GetParentSha256(), token.GetSha256())
				})
				return nil
			}
		}
		return refuse(connect.CodeNotFound, "you have no token %d: list them with \"stoker token list\"", req.GetId())
	})
}

// issueToken numbers, dates and stores a token, and clears away those that have expired.
func (t *Turn) issueToken(token *statepb.Token, validity time.Duration) (id uint64, err error) {
	if err := t.checkNewToken(token.GetSha256()); err != nil {
		return 0, err
	}
	live := t.removeTokens(func(other *statepb.Token) bool {
		return state.TimeOf(other.GetToken().GetExpiresAt().AsTime()) <= t.draft.Now
	})
	if live >= maxTokens {
		return 0, refuse(connect.CodeResourceExhausted, "the cluster has %d tokens, which is the limit: revoke some first", maxTokens)
	}
	token.Token.Id = t.draft.LastToken() + 1
	token.Token.CreatedAt, token.Token.ExpiresAt = t.draft.Now.Message(), t.draft.Now.Add(validity).Message()
	t.draft.SaveToken(token)
	return token.GetToken().GetId(), nil
}

func (t *Turn) removeTokens(unwanted func(*statepb.Token) bool) (left int) {
	for _, token := range t.draft.Tokens() {
		if unwanted(token) {
			t.draft.RemoveToken(token.GetToken().GetId())
		} else {
			left++
		}
	}
	return left
}

func (t *Turn) checkNewToken(digest []byte) error {
	if t.draft.Token(digest) != nil {
		return refuse(connect.CodeAlreadyExists, "that token is in use: make up a new one")
	}
	return invalid(checkDigest(digest))
}

func checkDigest(digest []byte) error {
	if len(digest) != sha256.Size {
		return fmt.Errorf("token_sha256 has %d bytes, not %d", len(digest), sha256.Size)
	}
	return nil
}

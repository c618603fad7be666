package state

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/master/state/statepb"
)

// Credential returns who holds the token with this digest: a grid's gateway, or a user.
func (s *State) Credential(sha256 [32]byte, now time.Time) (Caller, bool) {
	for _, grid := range s.grids {
		if bytes.Equal(grid.GetTokenSha256(), sha256[:]) {
			return Caller{User: ids.User(grid.GetGrid().GetAccount()), Class: ids.Class(grid.GetGrid().GetName())}, true
		}
	}
	token := s.Token(sha256[:]).GetToken()
	if token == nil || !now.Before(token.GetExpiresAt().AsTime()) {
		return Caller{}, false
	}
	return s.Identify(ids.User(token.GetUser()), token.GetAdministrator()), true
}

// Identify returns the caller that a Unix account is. One that is assigned to a grid does that grid's work.
func (s *State) Identify(user ids.User, administrator bool) Caller {
	for _, grid := range s.grids {
		if !administrator && grid.GetGrid().GetAccount() == string(user) {
			return Caller{User: user, Class: ids.Class(grid.GetGrid().GetName())}
		}
	}
	return Caller{User: user, Class: ids.Local, Administrator: administrator}
}

// Token returns nil for a digest that is not a user's. The token may have expired.
func (s *State) Token(sha256 []byte) *statepb.Token { return s.tokens.get(string(sha256)) }

// Tokens returns the users' tokens in id order.
func (s *State) Tokens() []*statepb.Token {
	return slices.SortedFunc(s.tokens.values(), func(a, b *statepb.Token) int {
		return cmp.Compare(a.GetToken().GetId(), b.GetToken().GetId())
	})
}

// LastToken is the last id issued.
func (s *State) LastToken() uint64 { return s.header.GetLastToken() }

func (s *State) saveToken(token *statepb.Token) {
	s.tokens.set(string(token.GetSha256()), token)
	s.header.LastToken = max(s.header.GetLastToken(), token.GetToken().GetId())
}

func (s *State) removeToken(id uint64) {
	for digest, token := range s.tokens.all() {
		if token.GetToken().GetId() == id {
			s.tokens.delete(digest)
			return
		}
	}
}

package rpc

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"strings"
)

// NewToken makes up a credential, and returns it with the hash by which masters know it.
func NewToken() (token string, hash []byte) {
	token = "stoker_" + rand.Text()
	sum := sha256.Sum256([]byte(token))
	return token, sum[:]
}

func checkToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the token holds a space or a character that no token has: copy it again")
	}
	return nil
}

package config

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/stoker/stoker/common/pki"
)

// ReadToken reads a credential from a file that only its owner can read or change.
func ReadToken(path string) (string, error) {
	if path == "" {
		return "", errors.New("no credential: set token_file to the file that holds the token")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the token: %w", err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", fmt.Errorf("cannot read the token: %w", err)
	}
	if mode := info.Mode(); mode.IsRegular() && mode.Perm()&0o077 != 0 {
		return "", fmt.Errorf("token file %s is open to other users (mode %04o): run chmod 600 on it", path, mode.Perm())
	}
	text, err := readText(file)
	if err != nil {
		return "", fmt.Errorf("cannot read the token in %s: %w", path, err)
	}
	token := strings.TrimSpace(string(text))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("token file %s must hold one token and nothing else: a single word in ASCII", path)
	}
	return token, nil
}

// ReadToken returns "" if there is none.
func (m Metrics) ReadToken() (string, error) {
	if m.TokenFile == "" {
		return "", nil
	}
	token, err := ReadToken(m.TokenFile)
	if err != nil {
		return "", fmt.Errorf("metrics.token_file: %w", err)
	}
	return token, nil
}

// WriteToken replaces the file at path, in one step, with one of mode 0600 that holds token.
func WriteToken(path, token string) error {
	if err := pki.WriteFile(path, []byte(token+"\n"), 0o600); err != nil {
		return fmt.Errorf("cannot write the token: %w", err)
	}
	return nil
}

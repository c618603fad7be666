package config

import "github.com/stoker/stoker/common/pki"

// Credential reads a member's certificate and key. It returns nil if the settings name none.
func (t TLS) Credential() (*pki.Credential, error) {
	if t.Certificate == "" {
		return nil, nil
	}
	return pki.LoadCredential(t.Authority, t.Certificate, t.Key)
}

// Package pki is how a cluster's machines prove who they are: its authority, their certificates, and join tokens.
package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/stoker/stoker/common/ids"
)

// Role is what a member is to the cluster.
type Role string

// The roles.
const (
	Master Role = "master"
	Worker Role = "worker"
	Login  Role = "login"
)

// ParseRole does not quote what it refuses, which may be a token in the wrong place.
func ParseRole(text string) (Role, error) {
	if role := Role(strings.ToLower(text)); slices.Contains([]Role{Master, Worker, Login}, role) {
		return role, nil
	}
	return "", errors.New("the role must be master, worker or login")
}

// Identity is whom a certificate names.
type Identity struct {
	Role Role
	Name string
	// Generation tells apart the machines that have had this name.
	Generation uint64
}

func (id Identity) String() string { return string(id.Role) + " " + id.Name }

const scheme = "stoker"

// uri is the form in a certificate: stoker:ROLE/NAME/GENERATION.
func (id Identity) uri() *url.URL {
	return &url.URL{Scheme: scheme, Opaque: fmt.Sprintf("%s/%s/%d", id.Role, id.Name, id.Generation)}
}

// IdentityOf reads a certificate. It does not verify it.
func IdentityOf(certificate *x509.Certificate) (Identity, error) {
	for _, uri := range certificate.URIs {
		if parts := strings.Split(uri.Opaque, "/"); uri.Scheme == scheme && len(parts) == 3 {
			role, badRole := ParseRole(parts[0])
			generation, badNumber := strconv.ParseUint(parts[2], 10, 64)
			if errors.Join(badRole, badNumber, ids.CheckName("member", parts[1])) == nil {
				return Identity{role, parts[1], generation}, nil
			}
		}
	}
	return Identity{}, errors.New("the certificate names no member of a Stoker cluster")
}

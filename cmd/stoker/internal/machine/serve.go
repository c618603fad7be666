package machine

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/stoker/stoker/cmd/stoker/internal/socket"
	"github.com/stoker/stoker/common/pki"
	"github.com/stoker/stoker/config"
	"github.com/stoker/stoker/rpc"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// relayPatience outlasts an election. After it, the caller on the socket decides whether to go on trying.
const relayPatience = 5 * time.Second

// Runner is a member's whole life.
type Runner func(context.Context, config.Settings, hclog.Logger) error

// Attend adds to a role what every member with a certificate does: it serves the socket, and renews the certificate.
func Attend(role pki.Role, run Runner) Runner {
	return func(ctx context.Context, settings config.Settings, log hclog.Logger) error {
		credential, err := settings.TLS.Credential()
		switch {
		case err != nil:
			return err
		case credential == nil && settings.Socket != "":
			return errors.New("socket is set, but a member vouches for its users with a certificate, and tls.certificate names none: use \"stoker init\" or \"stoker join\"")
		case credential == nil:
			return run(ctx, settings, log)
		}
		if err := credential.Expect(role, credential.Identity.Name); err != nil {
			return err
		}
		settings.Masters = withNotedMasters(settings)
		masters := settings.Masters
		if role == pki.Master {
			masters = slices.Concat([]string{settings.Master.Address()}, masters)
		}
		client, err := rpc.New(rpc.Options{Masters: masters, TLS: credential.Client(), ConnectTimeout: relayPatience})
		if err != nil {
			return err
		}
		defer client.Close()

		// These outlive ctx, since the tasks of a worker that is stopping may still call.
		background, stop := context.WithCancel(context.WithoutCancel(ctx))
		var goroutines sync.WaitGroup
		defer goroutines.Wait()
		defer stop()
		if settings.Socket != "" {
			listener, err := socket.Listen(settings.Socket)
			if err != nil {
				return err
			}
			goroutines.Go(func() {
				if err := socket.Serve(background, listener, client, log); err != nil {
					log.Error("the socket has failed", "error", err)
				}
			})
		}
		if role != pki.Master { // a master knows the others, and signs its own certificate
			goroutines.Go(func() { noteMasters(background, client, mastersFile(settings), askMastersEvery[role], log) })
			goroutines.Go(func() {
				credential.KeepFresh(background, func(ctx context.Context, _ *x509.Certificate) ([]byte, error) {
					reply, err := client.Members().Renew(ctx, &stokerv1.RenewRequest{})
					return reply.GetCertificate(), err
				}, log)
			})
		}
		return run(ctx, settings, log)
	}
}

// RunLogin is the role of a login node, which has nothing to do beyond Attend.
func RunLogin(ctx context.Context, settings config.Settings, log hclog.Logger) error {
	if settings.Socket == "" {
		return errors.New("socket is not set: make this machine a login node with \"stoker join login\"")
	}
	log.Info("serving", "socket", settings.Socket, "masters", strings.Join(settings.Masters, ","))
	<-ctx.Done()
	return nil
}

// Await returns once a member that has been started serves its socket and, if it is a master, has its vote.
func (m *Member) Await(ctx context.Context, timeout time.Duration) error {
	client, err := rpc.New(rpc.Options{Socket: m.Socket(), ConnectTimeout: time.Second})
	if err != nil {
		return err
	}
	defer client.Close()
	for began := time.Now(); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if err = m.ready(ctx, client); err == nil {
			return nil
		}
		if timeout > 0 && time.Since(began) > timeout {
			return fmt.Errorf("%s %s was started, but is not ready after %v (%v): read \"journalctl -u %s\"", m.Role, m.Name, timeout, err.Error(), m.Unit())
		}
	}
	return ctx.Err()
}

func (m *Member) ready(ctx context.Context, client *rpc.Client) error {
	if m.Role != pki.Master {
		conn, err := net.Dial("unix", m.Socket())
		if err != nil {
			return err
		}
		return conn.Close()
	}
	reply, err := client.Quorum().ListMasters(ctx, &stokerv1.ListMastersRequest{})
	if err == nil && !slices.ContainsFunc(reply.Masters, func(master *stokerv1.Master) bool { return master.Name == m.Name && master.Voter }) {
		err = fmt.Errorf("it has no vote yet: can the other masters reach %s?", m.Address)
	}
	return err
}

package master

import (
	"crypto/tls"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stoker/stoker/common/pki"
)

// pipes is a listener whose every client says hello, and then reads nothing.
type pipes struct {
	net.Listener
	t *testing.T
}

type deaf struct {
	net.Conn
	t *testing.T
}

func (d deaf) Read([]byte) (int, error) {
	<-d.t.Context().Done()
	return 0, errors.Join(net.ErrClosed, d.Close())
}

func (p pipes) Accept() (net.Conn, error) {
	client, server := net.Pipe()
	go func() { _ = tls.Client(deaf{client, p.t}, &tls.Config{ServerName: "master"}).Handshake() }()
	return server, nil
}

func TestHandshakesTakeTurns(t *testing.T) {
	key, err := pki.NewKey()
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		computing, finish := make(chan bool, 10), make(chan bool)
		defer close(finish)
		listener := listenTLS(pipes{t: t}, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			computing <- true
			<-finish
			return &tls.Certificate{Certificate: [][]byte{{0}}, PrivateKey: key}, nil
		}}, 2)
		for range 10 {
			conn, err := listener.Accept()
			if err != nil {
				t.Fatal(err)
			}
			go func() { _ = conn.(*tls.Conn).Handshake() }()
		}
		if synctest.Wait(); len(computing) != 2 {
			t.Errorf("%d began at once", len(computing))
		}
		finish <- true
		if synctest.Wait(); len(computing) != 3 {
			t.Errorf("%d began, once one waited for its client", len(computing))
		}
		<-time.After(maxHandshakeWait + time.Second)
		finish <- true
		if synctest.Wait(); len(computing) != 3 {
			t.Errorf("%d began, though their clients had given up", len(computing)-3)
		}
	})
}

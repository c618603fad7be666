package master

import (
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"
)

// maxHandshakeWait is as long as a client waits. A handshake that began later would be work for nobody.
const maxHandshakeWait = 5 * time.Second

var errTooManyHandshakes = errors.New("too many others are connecting")

// listenTLS is tls.NewListener, but computes only so many handshakes at once. Go runs goroutines in the order that they
// became ready, so otherwise each step of a heartbeat would wait for every handshake that had arrived.
func listenTLS(listener net.Listener, config *tls.Config, atOnce int) net.Listener {
	config = config.Clone()
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return nil, hello.Conn.(*pacedConn).awaitTurn()
	}
	return tls.NewListener(pacedListener{listener, make(chan struct{}, atOnce)}, config)
}

type pacedListener struct {
	net.Listener
	turns chan struct{}
}

func (l pacedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &pacedConn{Conn: conn, turns: l.turns}, nil
}

// pacedConn has its turn from the client's hello to the start of the answer, so it never waits for the client in one.
type pacedConn struct {
	net.Conn
	turns   chan struct{}
	hasTurn atomic.Bool
}

func (c *pacedConn) awaitTurn() error {
	select {
	case c.turns <- struct{}{}:
		c.hasTurn.Store(true)
		return nil
	case <-time.After(maxHandshakeWait):
		return errTooManyHandshakes
	}
}

func (c *pacedConn) endTurn() {
	if c.hasTurn.Swap(false) {
		<-c.turns
	}
}

func (c *pacedConn) Write(data []byte) (int, error) {
	c.endTurn()
	return c.Conn.Write(data)
}

func (c *pacedConn) Close() error {
	c.endTurn()
	return c.Conn.Close()
}

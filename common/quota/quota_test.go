package quota

import (
	"errors"
	"io"
	"net"
	"testing"
)

func TestPoolForgetsWhoHoldsNothing(t *testing.T) {
	p := NewPool[string](3)
	if !p.Take("a", 2) || p.Take("a", 2) || !p.Take("a", 1) || !p.Take("b", 3) || !p.Take("c", 0) {
		t.Errorf("held: %v", p.held)
	}
	p.Give("a", 3)
	p.Give("b", 3)
	if len(p.held) > 0 {
		t.Errorf("held: %v", p.held)
	}
}

// queue is a listener of connections whose holders are given.
type queue struct {
	net.Listener
	next []net.Conn
}

type heldConn struct {
	net.Conn
	holder string
}

func (q *queue) Accept() (conn net.Conn, _ error) {
	if len(q.next) == 0 {
		return nil, net.ErrClosed
	}
	conn, q.next = q.next[0], q.next[1:]
	return conn, nil
}

func TestListenerClosesWhatIsPastALimit(t *testing.T) {
	q := &queue{}
	listener := Limit(q, 4, 1, func(conn net.Conn) string { return conn.(heldConn).holder })
	connect := func(holder string, want bool) net.Conn {
		t.Helper()
		client, server := net.Pipe()
		q.next = append(q.next, heldConn{server, holder})
		conn, err := listener.Accept()
		if (err == nil) != want {
			t.Fatalf("%q: %v", holder, err)
		}
		if !want {
			if _, err := client.Read(nil); !errors.Is(err, io.EOF) {
				t.Errorf("%q: %v", holder, err)
			}
		}
		return conn
	}
	first := connect("a", true)
	connect("a", false)
	connect("b", true)
	connect("", true)
	connect("", true)
	connect("c", false)
	first.Close()
	first.Close()
	connect("c", true)
	connect("a", false)
}

package rpc

import (
	"context"
	"net/http"
	"slices"
	"sync"
)

// pool keeps the connections to masters. Calls that find none with room share one dial, and its failure. The pool of
// http.Transport dials once for each of them, so a busy client would meet a new leader with hundreds of handshakes.
type pool struct {
	connect func(ctx context.Context, address string) (*http.ClientConn, error)

	mu    sync.Mutex
	conns map[string][]*http.ClientConn
	dials map[string]*dial
}

// dial outlives the calls that wait for it, so that a slow handshake still serves their next tries.
type dial struct {
	cancel context.CancelFunc
	done   chan struct{}
	conn   *http.ClientConn
	err    error
}

func newPool(connect func(context.Context, string) (*http.ClientConn, error)) *pool {
	return &pool{connect: connect, conns: map[string][]*http.ClientConn{}, dials: map[string]*dial{}}
}

// reserve returns a connection that has room for one RoundTrip.
func (p *pool) reserve(ctx context.Context, address string) (*http.ClientConn, error) {
	for {
		conn, pending := p.reserveOrDial(address)
		if conn != nil {
			return conn, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-pending.done:
		}
		if pending.err != nil {
			return nil, pending.err
		}
		if err := pending.conn.Err(); err != nil {
			return nil, err
		}
	}
}

func (p *pool) reserveOrDial(address string) (*http.ClientConn, *dial) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns[address] {
		if conn.Reserve() == nil {
			return conn, nil
		}
	}
	if p.dials[address] == nil {
		ctx, cancel := context.WithCancel(context.Background())
		p.dials[address] = &dial{cancel: cancel, done: make(chan struct{})}
		go p.complete(ctx, address, p.dials[address])
	}
	return nil, p.dials[address]
}

func (p *pool) complete(ctx context.Context, address string, d *dial) {
	defer close(d.done)
	defer d.cancel()
	d.conn, d.err = p.connect(ctx, address)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.dials, address)
	switch {
	case d.err != nil:
	case ctx.Err() != nil:
		d.conn.Close()
	default:
		open := slices.DeleteFunc(p.conns[address], func(conn *http.ClientConn) bool { return conn.Err() != nil })
		p.conns[address] = append(open, d.conn)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pending := range p.dials {
		pending.cancel()
	}
	for _, conns := range p.conns {
		for _, conn := range conns {
			conn.Close()
		}
	}
	clear(p.conns)
}

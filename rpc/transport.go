package rpc

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"time"

	"github.com/stoker/stoker/common/address"
)

// A master that is paused or cut off closes nothing, so only these two find it out.
const (
	defaultPingAfter = 2 * time.Second
	dialTimeout      = 2 * time.Second
	// handshakeTimeout is longer, since after a failover every worker shakes hands with the new leader at once.
	handshakeTimeout = 5 * time.Second
)

// transport dials masters and presents the credential. Nothing else in the client does either.
type transport struct {
	http    *http.Transport
	options Options
	masters *directory
}

func newTransport(options Options, masters *directory) *transport {
	pingAfter := cmp.Or(options.PingAfter, defaultPingAfter)
	dialer := &net.Dialer{Timeout: dialTimeout}
	t := &transport{options: options, masters: masters, http: &http.Transport{
		Protocols:           &http.Protocols{},
		DialContext:         dialer.DialContext,
		TLSHandshakeTimeout: handshakeTimeout,
		DisableCompression:  true,
		IdleConnTimeout:     time.Minute,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingAfter},
	}}
	t.http.Protocols.SetHTTP2(options.TLS != nil)
	t.http.Protocols.SetUnencryptedHTTP2(options.TLS == nil)
	switch {
	case options.Socket != "":
		t.http.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", options.Socket)
		}
	case options.TLS != nil:
		t.http.TLSClientConfig = options.TLS.Clone()
	default:
		dialer.Control = address.OnlyLoopback
	}
	return t
}

type addressKey struct{}

// sendTo chooses the master for the requests made with the returned context.
func sendTo(ctx context.Context, address string) context.Context {
	return context.WithValue(ctx, addressKey{}, address)
}

// Do implements connect.HTTPClient.
func (t *transport) Do(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host = "http", request.Context().Value(addressKey{}).(string)
	if t.options.TLS != nil {
		request.URL.Scheme = "https"
	}
	if t.options.Socket != "" {
		request.URL.Host = "localhost"
	}
	request.Host = request.URL.Host
	if t.options.Token != "" {
		request.Header.Set("Authorization", "Bearer "+t.options.Token)
	}
	response, err := t.http.RoundTrip(request)
	if err == nil && t.options.Socket == "" {
		t.masters.learn(response.Header.Get(MastersHeader))
	}
	return response, err
}

package rpc

import (
	"context"
	"net"
	"net/http"
	"time"
)

// A master that is paused or cut off closes nothing, so only these two find it out.
const (
	pingAfter   = 1500 * time.Millisecond
	pingTimeout = 2 * time.Second
	dialTimeout = 2 * time.Second
)

// transport dials masters and presents the credential. Nothing else in the client does either.
type transport struct {
	http          *http.Transport
	authorization string
	masters       *directory
}

func newTransport(token string, masters *directory) *transport {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &transport{
		authorization: "Bearer " + token,
		masters:       masters,
		http: &http.Transport{
			Protocols:          &protocols,
			DialContext:        (&net.Dialer{Timeout: dialTimeout}).DialContext,
			DisableCompression: true,
			IdleConnTimeout:    time.Minute,
			HTTP2:              &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
		},
	}
}

type addressKey struct{}

// sendTo chooses the master for the requests made with the returned context.
func sendTo(ctx context.Context, address string) context.Context {
	return context.WithValue(ctx, addressKey{}, address)
}

// Do implements connect.HTTPClient.
func (t *transport) Do(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Host = request.Context().Value(addressKey{}).(string)
	request.Host = request.URL.Host
	request.Header.Set("Authorization", t.authorization)
	response, err := t.http.RoundTrip(request)
	if err == nil {
		t.masters.learn(response.Header.Get(MastersHeader))
	}
	return response, err
}

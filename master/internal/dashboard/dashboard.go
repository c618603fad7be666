// Package dashboard serves the web page, and takes the page's calls to the leader. It has no rights of its own: each call
// carries its user's token, and the leader judges it like any other.
package dashboard

import (
	"crypto/tls"
	"embed"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/stoker/stoker/common/quota"
	"github.com/stoker/stoker/rpc"
)

const root = "/dashboard/"

// leaderPatience covers an ordinary failover. After it the page tells its user, and keeps trying.
const leaderPatience = 2 * time.Second

//go:embed page
var files embed.FS

// Options describes the master that serves.
type Options struct {
	// Address is where the others reach it.
	Address string
	// Masters returns every master's address.
	Masters func() []string
	// Trust verifies the masters, and is nil on loopback. It must hold no certificate, or callers would borrow its rights.
	Trust *tls.Config
}

// Dashboard is one master's.
type Dashboard struct {
	options Options
	leader  *rpc.Client
	calls   *quota.Pool[string] // by host
}

// New connects to nothing until a page calls.
func New(options Options) (*Dashboard, error) {
	leader, err := rpc.New(rpc.Options{Masters: []string{options.Address}, TLS: options.Trust, ConnectTimeout: leaderPatience})
	return &Dashboard{options, leader, quota.NewPool[string](callsPerHost)}, err
}

// Close releases the connections to masters.
func (d *Dashboard) Close() { d.leader.Close() }

// URL is that of the page.
func (d *Dashboard) URL() string { return d.origin(d.options.Address) + root }

// InFrontOf returns a handler that leaves all but the dashboard's routes to api.
func (d *Dashboard) InFrontOf(api http.Handler) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("GET /{$}", http.RedirectHandler(root, http.StatusFound))
	routes.HandleFunc("GET "+root+"{file...}", d.serveFile)
	routes.HandleFunc("POST "+root+"rpc/{service}/{method}", d.relay)
	routes.HandleFunc("OPTIONS "+root+"rpc/{service}/{method}", d.preflight)
	routes.Handle("/", api)
	return routes
}

func (d *Dashboard) serveFile(w http.ResponseWriter, r *http.Request) {
	// A page that came through a tunnel or a proxy would reach something else at the masters' addresses.
	callable := []string{"'self'"}
	if masters := d.origins(); slices.Contains(masters, d.origin(r.Host)) {
		callable = append(callable, masters...)
	}
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; connect-src "+strings.Join(callable, " ")+
		"; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, files, path.Join("page", r.PathValue("file")))
}

func (d *Dashboard) origin(address string) string {
	if d.options.Trust == nil {
		return "http://" + address
	}
	return "https://" + address
}

func (d *Dashboard) origins() (origins []string) {
	for _, address := range d.options.Masters() {
		origins = append(origins, d.origin(address))
	}
	return origins
}

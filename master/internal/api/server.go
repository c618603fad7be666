// Package api serves a master's port: it checks who calls, and takes each RPC to the leader's loop or to a report.
package api

import (
	"context"
	"crypto/sha256"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"
	"github.com/hashicorp/go-hclog"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/units"
	"github.com/stoker/stoker/config"
	"github.com/stoker/stoker/master/internal/consensus"
	"github.com/stoker/stoker/master/internal/leader"
	"github.com/stoker/stoker/rpc"
	v1 "github.com/stoker/stoker/rpc/stokerv1/stokerv1connect"
)

const (
	maxRequest           = 48 * units.MiB
	maxHeaders           = 64 * units.KiB
	streamsPerConnection = 1000
)

// Options is what the handlers work with.
type Options struct {
	Settings *config.Settings
	Node     *leader.Node
	Seat     *leader.Seat
	// Token is the cluster's. Whoever holds it is a member, and an administrator who acts as Account.
	Token   string
	Account ids.User
	Log     hclog.Logger
}

// server implements every service but the workers'.
type server struct {
	Options
	clusterToken [sha256.Size]byte
	routes       *http.ServeMux
	refusals     *connect.ErrorWriter
}

// NewServer returns a server of Connect, gRPC and JSON, over HTTP/1.1 and HTTP/2, and of the routes between masters.
func NewServer(options Options) *http.Server {
	s := &server{Options: options, clusterToken: sha256.Sum256([]byte(options.Token)), routes: http.NewServeMux(), refusals: connect.NewErrorWriter()}
	s.addRoutes()
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:           s,
		Protocols:         &protocols,
		MaxHeaderBytes:    int(maxHeaders),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: streamsPerConnection, SendPingTimeout: 15 * time.Second, WriteByteTimeout: 30 * time.Second},
		ErrorLog:          options.Log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
}

func (s *server) addRoutes() {
	limits := connect.WithHandlerOptions(connect.WithReadMaxBytes(int(maxRequest)), connect.WithCompressMinBytes(int(16*units.KiB)))
	s.routes.Handle(v1.NewJobServiceHandler(s, limits))
	s.routes.Handle(v1.NewGatewayServiceHandler(s, limits))
	s.routes.Handle(v1.NewReservationServiceHandler(s, limits))
	s.routes.Handle(v1.NewAccountServiceHandler(s, limits))
	s.routes.Handle(v1.NewClusterServiceHandler(s, limits))
	s.routes.Handle(v1.NewQuorumServiceHandler(s, limits))
	s.routes.Handle(v1.NewWorkerServiceHandler(leader.IPCHandler{Seat: s.Seat}, limits))
	reflector := grpcreflect.NewStaticReflector(v1.JobServiceName, v1.GatewayServiceName, v1.ReservationServiceName,
		v1.AccountServiceName, v1.ClusterServiceName, v1.QuorumServiceName, v1.WorkerServiceName)
	s.routes.Handle(grpcreflect.NewHandlerV1(reflector, limits))
	s.routes.Handle(grpcreflect.NewHandlerV1Alpha(reflector, limits))
	s.routes.Handle(consensus.RaftPath, s.Node)
	s.routes.Handle(consensus.StatusPath, s.Node)
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	admitted, err := s.admit(r)
	if err != nil {
		_ = s.refusals.Write(w, r, err) // fails only if the caller has gone
		return
	}
	w.Header().Set(rpc.MastersHeader, strings.Join(s.Node.Addresses(), ","))
	s.routes.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), visitorKey{}, admitted)))
}

package engine

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/plumbing/connlimit"
	"github.com/waybill-flow/waybill/flow/plumbing/router"
	"github.com/waybill-flow/waybill/flow/record"
)

// Limits of the partners' listener. Each connector limits its own bodies.
const (
	maxConnections    = 1024
	maxLargeBodies    = 128
	maxHeaderBytes    = 8 << 10 // net/http allows 4 KiB more
	readHeaderTimeout = 10 * time.Second
	keepAliveTimeout  = 2 * time.Minute
	// handoverTimeout is how long requests may go on at an address that a reload has left.
	handoverTimeout = 10 * time.Minute
)

// listener is the partners' HTTP listener. A reload swaps its routes and certificate between requests.
type listener struct {
	router      atomic.Pointer[http.Handler]
	certificate atomic.Pointer[tls.Certificate]
	// asksClients says that a route wants client certificates. The handshake comes before the path is known.
	asksClients atomic.Bool

	mu     sync.Mutex
	server *http.Server
	addr   net.Addr
}

// connKey finds a request's connection in its context.
type connKey struct{}

func routesOf(bindings []*binding) []flow.Route {
	var routes, ofStandIns []flow.Route
	for _, b := range bindings {
		routes = append(routes, b.routesOf(b.connector)...)
		if s, ok := b.connector.(standIn); ok {
			ofStandIns = append(ofStandIns, s.routes...)
		}
	}
	// Where a path is shared, a connector that runs comes first.
	return append(routes, ofStandIns...)
}

func (b *binding) routesOf(connector flow.Connector) (routes []flow.Route) {
	if r, ok := connector.(flow.Receiver); ok {
		routes = r.Receive(intake{b})
	}
	if r, ok := connector.(flow.AckReceiver); ok {
		routes = append(routes, r.AckRoutes()...)
	}
	return routes
}

// serve puts the routes in force, opening the port once there are any. On an error nothing has changed.
func (l *listener) serve(e *Engine, cfg *config.Config, routes []flow.Route) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(routes) == 0 && l.server == nil {
		return nil
	}
	certificate, err := cfg.TLS.Load()
	if err != nil {
		return fmt.Errorf("tls: %w", err)
	}
	var socket net.Listener
	if l.server == nil || l.server.Addr != cfg.Listen {
		socket, err = net.Listen("tcp", cfg.Listen)
		if err != nil {
			return fmt.Errorf("cannot open the partners' listener: %w; stop what uses that address, or change `listen`", err)
		}
	}
	handler := router.New(routes)
	l.asksClients.Store(slices.ContainsFunc(routes, func(r flow.Route) bool { return r.ClientCertificate }))
	l.router.Store(&handler)
	l.certificate.Store(certificate)
	if socket == nil {
		return nil
	}

	if old := l.server; old != nil {
		e.background.Go(func() {
			ctx, cancel := context.WithTimeout(e.attempts, handoverTimeout)
			defer cancel()
			shutDown(ctx, old)
		})
	}
	server := &http.Server{
		Addr:              cfg.Listen,
		Handler:           l,
		BaseContext:       connlimit.LimitBodies(maxLargeBodies),
		ConnContext:       func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
		ConnState:         connlimit.FollowHeaders,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: readHeaderTimeout,
		IdleTimeout:       keepAliveTimeout,
		ErrorLog:          e.log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	l.server, l.addr = server, socket.Addr()
	e.log.Info("listening for partners", "address", socket.Addr().String(), "tls", certificate != nil)
	e.background.Go(func() {
		err := server.Serve(tlsListener{connlimit.Limit(socket, maxConnections), l})
		if !errors.Is(err, http.ErrServerClosed) {
			e.trouble.of("").Raise(record.ConditionListen, flow.Fail(flow.Temporary, "the partners' listener failed: %w", err).WithHint("Restart Waybill."))
		}
	})
	e.trouble.of("").Clear(record.ConditionListen)
	return nil
}

func (l *listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if len(r.Header) > connlimit.MaxHeaders {
		w.Header().Set("Connection", "close")
		_ = http.NewResponseController(w).SetReadDeadline(time.Now())
		flow.Refuse(w, http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("the request has over %d headers", connlimit.MaxHeaders))
		return
	}
	// net/http waits for a body that nobody reads. A connector that does read it sets its own deadlines.
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readHeaderTimeout))
	}
	if l.asksClients.Load() {
		conn, _ := r.Context().Value(connKey{}).(net.Conn)
		r.TLS = connlimit.TLSState(conn)
	}
	(*l.router.Load()).ServeHTTP(w, r)
}

// tlsListener speaks TLS on each new connection while there is a certificate.
type tlsListener struct {
	net.Listener
	owner *listener
}

func (s tlsListener) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if certificate := s.owner.certificate.Load(); certificate != nil {
		settings := &tls.Config{Certificates: []tls.Certificate{*certificate}, MinVersion: tls.VersionTLS12}
		if s.owner.asksClients.Load() {
			settings.ClientAuth = tls.RequestClientCert
		}
		conn = tls.Server(conn, settings)
	}
	return connlimit.LimitHeaders(conn), nil
}

func (l *listener) close(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.server != nil {
		shutDown(ctx, l.server)
	}
}

func shutDown(ctx context.Context, server *http.Server) {
	if server.Shutdown(ctx) != nil {
		_ = server.Close()
	}
}

func (l *listener) certificates() []flow.Certificate {
	if c := l.certificate.Load(); c != nil {
		return []flow.Certificate{{Key: "tls.certificate", Subject: c.Leaf.Subject.String(), NotAfter: c.Leaf.NotAfter}}
	}
	return nil
}

// ListenAddr returns the address of the partners' listener, or nil if it is not open.
func (e *Engine) ListenAddr() net.Addr {
	e.partner.mu.Lock()
	defer e.partner.mu.Unlock()
	return e.partner.addr
}

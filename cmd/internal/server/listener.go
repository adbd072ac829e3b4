package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/plumbing/connlimit"
)

// Limits of the operators' listener. Each handler limits its own bodies.
const (
	maxConnections    = 256
	maxHeaderBytes    = 8 << 10 // net/http allows 4 KiB more
	readHeaderTimeout = 10 * time.Second
	shutdownGrace     = 3 * time.Second
)

type listener struct {
	socket      net.Listener
	http        *http.Server
	certificate atomic.Pointer[tls.Certificate]
}

func (s *Server) bind(address string) error {
	certificate, err := s.Engine.Config().Console.TLS.Load()
	if err != nil {
		return err
	}
	s.certificate.Store(certificate)
	s.socket, err = net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("cannot open the operators' listener: %w; stop what uses that address, or set another in the flow file, as in `console: {listen: 127.0.0.1:8471}`", err)
	}
	return nil
}

func (s *Server) serve() error {
	socket := connlimit.Limit(s.socket, maxConnections)
	if s.certificate.Load() != nil {
		socket = tls.NewListener(socket, &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil },
		})
	}
	s.BeforeReload = s.prepareReload
	s.http = &http.Server{
		Handler:           s.routes(),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: readHeaderTimeout,
		ReadTimeout:       api.IdleTimeout,
		WriteTimeout:      api.IdleTimeout,
		ErrorLog:          s.Log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	if err := s.publish(); err != nil {
		return err
	}
	go func() {
		if err := s.http.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			s.Log.Error("the operators' listener failed; restart Waybill", "error", err)
		}
	}()
	return nil
}

func (s *Server) prepareReload(cfg *config.Config) (commit func(), err error) {
	renew, err := s.renewCertificate(cfg)
	return func() {
		renew()
		s.noteUsers()
	}, err
}

func (s *Server) renewCertificate(cfg *config.Config) (commit func(), err error) {
	certificate, err := cfg.Console.TLS.Load()
	if err == nil && (certificate == nil) != (s.certificate.Load() == nil) {
		err = errors.New("console.tls cannot be added or removed while Waybill runs; restart it")
	}
	return func() {
		s.certificate.Store(certificate)
		if certificate != nil {
			if err := s.publish(); err != nil {
				s.Log.Error("cannot tell commands of the console's certificate; restart Waybill", "error", err)
			}
		}
	}, err
}

func (s *Server) publish() error {
	pin := ""
	if certificate := s.certificate.Load(); certificate != nil {
		pin = api.Pin(certificate.Certificate[0])
	}
	return service.Publish(s.data, s.URL(), pin)
}

// URL returns where this machine reaches the listener.
func (s *Server) URL() string {
	address := *s.socket.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if s.certificate.Load() != nil {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

func (l *listener) shutDown() {
	if l.http != nil {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
		defer cancel()
		if l.http.Shutdown(ctx) != nil {
			_ = l.http.Close()
		}
	}
	if l.socket != nil {
		_ = l.socket.Close()
	}
}

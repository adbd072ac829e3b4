package server

import (
	"fmt"
	"net/http"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/console"
	"github.com/waybill-flow/waybill/cmd/internal/metrics"
)

// routes is all that the operators' listener serves.
func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(api.Prefix+"/", api.Handler(s.Service, s.Token))
	mux.Handle("GET /metrics", api.RequireToken(s.Token, metrics.Handler(s.Service)))
	mux.Handle("/", console.Handler(s.Service, s.Token))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.ready)
	return mux
}

// LoginURL returns a link that logs in to the console for an hour.
func (s *Server) LoginURL() string { return s.URL() + console.LoginPath(s.Service, s.Token) }

func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	if err := s.Engine.Ready(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

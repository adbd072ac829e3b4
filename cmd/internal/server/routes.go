package server

import (
	"fmt"
	"net/http"

	"github.com/waybill-flow/waybill/cmd/internal/api"
)

// routes is all that the operators' listener serves.
func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(api.Prefix+"/", api.Handler(s.Service, s.Token))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.ready)
	return mux
}

// ready is open to all, so it names no path and no cause.
func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	switch {
	case !s.Engine.Running():
		http.Error(w, "not running", http.StatusServiceUnavailable)
	case s.Engine.Store().Room() != nil:
		http.Error(w, "the disk is too full to take files", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ready")
	}
}

package http

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/httpx"
	"github.com/waybill-flow/waybill/flow"
)

const (
	// headerAckURL is sent in this spelling, which is not Go's canonical one.
	headerAckURL = "Waybill-Ack-URL"

	largestAck  flow.Size = 64 << 10
	ackPatience           = 30 * time.Second
)

// ackPath goes by the ID, so that the URLs which partners hold outlast a rename.
func ackPath(id flow.ConnectorID) string { return flow.AckPrefix + string(id) + "/" }

func (s *sender) ackURL(token string) string {
	return s.env.Site.PublicURL + (&url.URL{Path: ackPath(s.env.ID)}).EscapedPath() + token
}

// AckRoutes returns none without ack: callback, so that the listener need not open.
func (s *sender) AckRoutes() []flow.Route {
	if !s.settings.awaitsAck() {
		return nil
	}
	var routes []flow.Route
	for _, id := range append([]flow.ConnectorID{s.env.ID}, s.env.Inherited...) {
		routes = append(routes, flow.Route{Path: ackPath(id) + "*", Handler: http.HandlerFunc(s.serveAck)})
	}
	return routes
}

func (s *sender) serveAck(w http.ResponseWriter, r *http.Request) {
	err := s.takeAck(w, r)
	if errors.Is(err, flow.ErrNotFound) {
		err = refuse(http.StatusNotFound, "no delivery has this address")
	}
	if err != nil {
		refused := answerError(w, s.env, err)
		s.env.Log.Warn("refused an ack", "from", r.RemoteAddr, "status", refused.status, "cause", err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, "{}\n") // the ack stands even if the partner has gone
}

func (s *sender) takeAck(w http.ResponseWriter, r *http.Request) error {
	// Link scanners and previews follow any address that they see.
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return refuse(http.StatusMethodNotAllowed, "acknowledge with POST")
	}
	ctx := context.WithoutCancel(r.Context())
	step, err := s.ownStep(ctx, path.Base(r.URL.Path))
	if err != nil {
		return err
	}
	body, err := openBody(w, r, largestAck, ackPatience)
	if err != nil {
		return err
	}
	evidence, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	refusal, understood := readAck(r.URL.Query(), evidence)
	if !understood {
		return s.ignoreAck(ctx, step, strings.TrimSpace(r.URL.RawQuery+" "+string(evidence)))
	}
	receipt := flow.Receipt{Summary: "acknowledged by callback", Evidence: evidence}
	if refusal != nil {
		receipt.Summary = refusal.Cause
	}
	return s.env.Acks.Ack(ctx, step, receipt, refusal)
}

const howToAck = `send an empty body to acknowledge, or {"error": "why"} to refuse`

// ignoreAck keeps what the partner has said for the step's history and its alert, and returns the partner's answer.
func (s *sender) ignoreAck(ctx context.Context, step, said string) error {
	why := flow.Fail(flow.Denied, "the partner posted what neither confirms nor refuses the file: %s", httpx.Quote(said, "")).
		WithHint("Ask the partner to %s.", howToAck)
	if err := s.env.Acks.Ignored(ctx, step, why); err != nil {
		return err
	}
	return refuse(http.StatusBadRequest, howToAck)
}

// ownStep turns away the tokens of other connectors, whose acks may need a signature.
func (s *sender) ownStep(ctx context.Context, token string) (string, error) {
	step, ok := s.env.Acks.Step(token)
	if !ok {
		return "", flow.ErrNotFound
	}
	address, _, err := s.env.Acks.Checkpoint(ctx, step)
	if err == nil && address != s.env.Address {
		err = flow.ErrNotFound
	}
	return step, err
}

func (*sendSettings) AckSwitch() (key, value string) { return "ack", "callback" }

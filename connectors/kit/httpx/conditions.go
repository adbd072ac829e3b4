package httpx

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/waybill-flow/waybill/connectors/kit/expression"
	"github.com/waybill-flow/waybill/flow"
)

// Conditions are the settings for a partner whose status does not say how a request went.
type Conditions struct {
	SucceedIf expression.AnswerCondition `yaml:"succeed_if" doc:"Which answers are a delivery, in place of any 2xx, such as status < 300 || status == 409. It is an expression over the answer's status, header, text and json. If it does not use status, only a 2xx can meet it."`
	RejectIf  expression.AnswerCondition `yaml:"reject_if" doc:"Which answers reject the file for good, such as json.success == false. It wins over succeed_if."`
}

// mostJudged is the largest body that conditions can read. Each worker may hold one.
const mostJudged = flow.Size(4 << 20)

// FailureUnder is Failure with the conditions having their say. After nil the whole body is still to be read.
func (a *Answer) FailureUnder(c Conditions) *flow.Failure {
	if c.SucceedIf.IsZero() && c.RejectIf.IsZero() {
		return a.failureByStatus()
	}
	rejected, accepted, err := a.evaluate(c)
	switch {
	case rejected:
		f := a.exchange.fail(flow.Rejected, "%s, which meets reject_if", a.refusal())
		f.Unknown = a.StatusCode/100 == 5 && leavesOutcomeOpen(a.StatusCode)
		return f
	case err != nil && a.succeeded():
		return a.exchange.fail(flow.Rejected, "%s; %v", a.refusal(), err).MayHaveDelivered().
			WithHint("If that answer is usual, mend succeed_if or reject_if.")
	case accepted && a.StatusCode/100 == 3:
		return a.exchange.wholeRequestTaken(a.ctx, a.StatusCode)
	case accepted:
		return nil
	case a.succeeded() && !c.SucceedIf.IsZero():
		return a.exchange.fail(flow.Rejected, "%s, which does not meet succeed_if", a.refusal()).MayHaveDelivered().
			WithHint("If that answer means that the partner has the file, mend succeed_if and confirm the step. If it is a refusal, have reject_if say so.")
	}
	// An error page is seldom what the conditions were written for, so its status speaks.
	return a.failureByStatus()
}

// failureByStatus is Failure, with the hint that only a connector with conditions can give.
func (a *Answer) failureByStatus() *flow.Failure {
	f := a.Failure()
	if f != nil && f.Held {
		f.Hint += fmt.Sprintf(" To take that answer for a delivery, set succeed_if: status < 300 || status == %d.", a.StatusCode)
	}
	return f
}

func (a *Answer) evaluate(c Conditions) (rejected, accepted bool, err error) {
	header := flow.Header{}
	for name, values := range a.Header {
		header[name] = strings.Join(values, ", ")
	}
	scope := expression.NewAnswerScope(a.ctx, a.exchange.request.Message, expression.Answer{Status: a.StatusCode, Header: header, Body: a.plainBody})
	defer scope.Close()
	var rejectErr error
	// An API says {"success": false} of its outages too.
	if !isAboutTheServer(a.StatusCode) || c.RejectIf.UsesStatus() {
		rejected, rejectErr = c.RejectIf.HoldsAnywhere(scope)
	}
	// A condition such as json.error == nil must not take a 503 for a delivery.
	if a.succeeded() || c.SucceedIf.UsesStatus() {
		accepted, err = c.SucceedIf.HoldsThroughout(scope)
	}
	return rejected, accepted, cmp.Or(rejectErr, err)
}

// isAboutTheServer says that a status is no verdict on the file. A 500 may be one, as it is in SOAP.
func isAboutTheServer(status int) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	}
	return status > http.StatusInternalServerError
}

// plainBody is peek without the answer's Content-Encoding.
func (a *Answer) plainBody() ([]byte, error) {
	body, err := a.peek()
	switch encoding := strings.ToLower(a.Header.Get("Content-Encoding")); {
	case err != nil, len(body) == 0, encoding == "", encoding == "identity":
		return body, err
	case encoding != "gzip":
		return nil, flow.Fail(flow.Rejected, "the answer has the Content-Encoding %.20q, and only gzip is read", encoding)
	}
	inflated, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return readJudged(inflated)
}

// peek returns the body, and leaves it to be read again.
func (a *Answer) peek() ([]byte, error) {
	body, err := readJudged(a)
	a.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body), a.Body), a.Body}
	return body, err
}

func readJudged(r io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r, int64(mostJudged)+1))
	if err == nil && len(body) > int(mostJudged) {
		err = flow.Fail(flow.Rejected, "the answer is over %s", mostJudged)
	}
	return body, err
}

package http

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/waybill-flow/waybill/flow/flowtest"
)

func TestReceiveConforms(t *testing.T) {
	flowtest.Source{Type: Receive, Start: func(*testing.T, *flowtest.Env) flowtest.Supplier {
		return flowtest.Supplier{Settings: "{path: /in, auth: none}", Offer: func(base string, f flowtest.File) error {
			res, err := http.Post(base+"/in?name="+url.QueryEscape(f.Name), "", bytes.NewReader(f.Data))
			if err != nil {
				return err
			}
			defer res.Body.Close()
			if res.StatusCode != http.StatusAccepted {
				return errors.New(res.Status)
			}
			return nil
		}}
	}}.Run(t)
}

func TestSendConforms(t *testing.T) {
	const signature = "\nsignature: {keys: " + exampleSecret + "}"
	for name, c := range map[string]struct{ send, receive string }{
		"plain": {}, "signed form": {"\nmultipart: {}" + signature, signature},
	} {
		t.Run(name, flowtest.Target{
			Type: Send,
			Start: func(t *testing.T, _ *flowtest.Env) flowtest.Partner {
				in := startInbox(t, "path: /in\nauth: none"+c.receive)
				return flowtest.Partner{Settings: "url: " + in.URL + "/in" + c.send, Received: in.files}
			},
			At: func(_ *testing.T, _ *flowtest.Env, host string, port int) string {
				return fmt.Sprintf("url: http://%s:%d/%s", host, port, c.send)
			},
		}.Run)
	}
}

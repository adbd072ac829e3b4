package as2_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/waybill-flow/waybill/connectors/as2"
	"github.com/waybill-flow/waybill/connectors/as2/as2test"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func TestSendConforms(t *testing.T) {
	flowtest.Target{
		Type: as2.Send,
		Start: func(t *testing.T, _ *flowtest.Env) flowtest.Partner {
			var mu sync.Mutex
			var files []flowtest.File
			url := serve(t, &as2test.Partner{Local: acme, Remote: us, Deliver: func(f as2test.File) error {
				mu.Lock()
				defer mu.Unlock()
				files = append(files, flowtest.File{Name: f.Name, Data: f.Data})
				return nil
			}})
			return flowtest.Partner{Settings: settings("url: " + url), Received: func() []flowtest.File {
				mu.Lock()
				defer mu.Unlock()
				return slices.Clone(files)
			}}
		},
		At: func(_ *testing.T, _ *flowtest.Env, host string, port int) string {
			return settings(fmt.Sprintf("url: http://%s:%d/as2", host, port))
		},
	}.Run(t)
}

func TestReceiveConforms(t *testing.T) {
	flowtest.Source{Type: as2.Receive, Start: func(t *testing.T, _ *flowtest.Env) flowtest.Supplier {
		return flowtest.Supplier{Settings: settings(), Offer: func(url string, f flowtest.File) error {
			r := must(as2test.NewRequest(t.Context(), url+"/as2", as2test.Message{From: acme, To: us, Name: f.Name, Content: bytes.NewReader(f.Data)}))
			response, err := http.DefaultClient.Do(r.Request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			return r.Check(response.Header, response.Body)
		}}
	}}.Run(t)
}

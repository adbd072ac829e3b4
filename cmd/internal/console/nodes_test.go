package console_test

import (
	"net/http"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
)

func TestOneSessionOnEveryNode(t *testing.T) {
	flows := "store: '" + pgtest.New(t).URL + "'\npayloads: '" + t.TempDir() + "'" + smallFlows
	a, b := newSite(t, flows), &site{t: t, file: t.TempDir() + "/flows.yaml"}
	b.write(a.read())
	b.start()
	t.Cleanup(b.stop)

	atA := a.as("olga")
	atB := atA.twin()
	atB.site = b
	job := a.failedJob("a[1].xml")
	atB.eventuallySays("/", "1 file not delivered", "olga · operator", "Nodes", "this one")
	for _, path := range pagesOf(job) {
		if page := atB.get(path); page.StatusCode != http.StatusOK {
			t.Errorf("%s: %s", path, page.text())
		}
	}
	atB.get("/jobs?name=a[1]").says("a[1].xml")

	// A page at one node hears of what the other does.
	atB.header.Set("If-None-Match", atB.get("/jobs").Header.Get("ETag"))
	a.mend()
	atA.post("/retry", "id", job)
	a.await(job, flow.StatusSucceeded)
	atB.get("/jobs").says("1 succeeded")

	atA.post("/logout")
	atB.get("/").is(http.StatusOK, "/login")
}

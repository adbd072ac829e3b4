package sftpserver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

func TestAWaitingUploadOutlivesTheConnectorsName(t *testing.T) {
	r, e := startEngine(t)
	c := r.login("acme")
	must(t, c.put("a.tmp", "whole"))
	must(t, c.conn.Close())

	_, err := e.Reload(t.Context(), e.Load(fmt.Sprintf(`flows:
  g:
    connectors:
      out: {type: folder.send, path: %q}
      uploads:
        type: sftp.server
        %s`, r.outbox, strings.ReplaceAll(r.setting, "\n", "\n        "))))
	must(t, err)
	r.awaitServer()
	must(t, r.login("acme").Rename("a.tmp", "a.xml"))
	flowtest.Eventually(t, "its job", func() bool { return len(e.Jobs(store.Filter{Connector: "g/uploads", Name: "a.xml"})) == 1 })
	e.Advance(0)
	if raised := e.Notices(record.NoticeRaised); len(raised) > 0 {
		t.Errorf("raised %v", raised)
	}
}

func TestAnUploadThatComesAgainAfterACrashIsHeld(t *testing.T) {
	r := start(t, "")
	c := r.login("acme")
	must(t, errors.Join(c.put("a", "one"), c.put("b.tmp", "two"), c.Rename("b.tmp", "b"), c.put("c", "three"), c.put("marker", "")))
	r.restart()
	must(t, r.login("acme").put("a", "one")) // a clean stop cuts off no answer
	r.stop()
	must(t, os.Mkdir(filepath.Join(r.dir(), "open"), 0o700)) // as a crash leaves it
	r.listen()
	r.restart()
	c = r.login("acme")
	must(t, errors.Join(r.login("bolt").put("a", "one"), c.put("a", "one"), c.put("b.tmp", "two"), c.Rename("b.tmp", "b")))
	must(t, errors.Join(c.put("c", "three, and more"), c.put("marker", ""), c.put("a", "one")))

	r.stop()
	later := r.env.Now().Add(sameTransfer)
	r.env.Now = func() time.Time { return later }
	r.listen()
	must(t, r.login("acme").put("a", "one"))

	var held []int
	for i, job := range r.in.Jobs() {
		if job.Hold != nil {
			held = append(held, i)
		}
		if job.Completes != "" || job.Supersedes != "" {
			t.Errorf("job %d takes the place of another", i)
		}
	}
	if !slices.Equal(held, []int{6, 7, 10}) {
		t.Errorf("the jobs %v are held", held)
	}
}

func TestARetryByAFilterLeavesAHeldRepeatAlone(t *testing.T) {
	r, e := startEngine(t)
	must(t, r.login("acme").put("a", "one"))
	e.Advance(0)
	e.Close()
	must(t, os.Mkdir(filepath.Join(e.Load("").Site.Data, "sftp-server", "f", "in", "open"), 0o700))
	e.Start("")
	r.awaitServer()
	must(t, r.login("acme").put("a", "one"))
	answer, err := e.Retry(t.Context(), engine.Request{Filter: store.Filter{Status: "failed"}})
	if err != nil || answer.Changed != 0 || answer.Refused != 1 {
		t.Fatalf("got %+v and %v", answer, err)
	}
	if answer, err := e.Retry(t.Context(), engine.Request{IDs: []string{answer.Results[0].Job}}); err != nil || answer.Changed != 1 {
		t.Errorf("by its job's ID: got %+v and %v", answer, err)
	}
}

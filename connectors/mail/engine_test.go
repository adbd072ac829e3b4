package mail_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors"
	"github.com/waybill-flow/waybill/connectors/mail"
	"github.com/waybill-flow/waybill/connectors/mail/imaptest"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

func retriedAfterARename(t *testing.T, server *imaptest.Server) {
	account := server.NewAccount(t)
	flowFile := func(name, keys string) string {
		login := strings.ReplaceAll(account.SettingsAt(server.Addr), "\n", ", ")
		return "flows:\n f:\n  connectors:\n   out: {type: test.send}\n   " +
			name + ": {type: mail.receive, next: out, from: " + supplier + ", " + login + keys + "}"
	}
	must(t, account.Deliver(invoice("a.xml")))
	must(t, account.Deliver(imaptest.Compose(supplier, "sheets", file("a.csv"), file("b.csv"))))
	r := enginetest.Start(t, flowFile("in", "after: keep, include: '*.xml'"), mail.Receive)
	r.Advance(2 * time.Minute)
	failed := r.Jobs(store.Filter{Status: string(record.Failed)})
	if len(failed) != 1 {
		t.Fatalf("%d jobs have failed", len(failed))
	}

	r.Close()
	r.Start(flowFile("post", "after: delete, renamed_from: in"))
	r.Advance(2 * time.Minute)
	want(t, "INBOX", subjects(t, account, "INBOX"), "sheets")
	_, err := r.Retry(t.Context(), engine.Request{IDs: []string{failed[0].ID}})
	must(t, err)
	r.Advance(2 * time.Minute)
	want(t, "INBOX", subjects(t, account, "INBOX"))
	var delivered []string
	for _, send := range r.Partner("f/out").Sends() {
		delivered = append(delivered, send.Name)
	}
	want(t, "delivered", delivered, "a.xml", "a.csv", "b.csv")
	if job := r.Job(failed[0].ID); job.Name != "a.csv" || job.Size != int64(2*len(file("a.csv").Data)) {
		t.Errorf("the job is %s, of %d bytes", job.Name, job.Size)
	}
	if proof, err := r.Store().Proof(t.Context(), failed[0].ID); err != nil || proof.Signed == nil || !bytes.Contains(proof.Signed.Payload.Data, []byte("Subject: sheets")) {
		t.Errorf("of the deleted mail the job keeps %+v: %v", proof.Signed, err)
	}
}

func keptMailIsHandedOver(t *testing.T, server *imaptest.Server) {
	account := server.NewAccount(t)
	source := func(name, keys string) string {
		login := strings.ReplaceAll(account.SettingsAt(server.Addr), "\n", ", ")
		return "   " + name + ": {type: mail.receive, next: out, after: keep, " + login + keys + "}\n"
	}
	const start = "flows:\n f:\n  connectors:\n   out: {type: test.send}\n"
	must(t, account.Deliver(invoice("a.xml")))
	must(t, account.Deliver(imaptest.Compose(supplier, "more", file("b.xml"), file("b.pdf"))))
	r := enginetest.Start(t, start+source("all", "include: '*.xml'"), mail.Receive)
	r.Advance(0)
	r.Close()
	must(t, account.Deliver(invoice("c.xml")))
	r.Start(start + source("all", "from: other@example.com") + source("acme", "from: "+supplier))
	r.Advance(2 * time.Minute)
	var delivered []string
	for _, send := range r.Partner("f/out").Sends() {
		delivered = append(delivered, send.Name)
	}
	want(t, "delivered", delivered, "a.xml", "b.xml", "c.xml")
	if held := r.Jobs(store.Filter{Status: string(record.Failed)}); len(held) != 1 || held[0].Name != "b.xml" {
		t.Errorf("the mail of which only a part was taken is not held: %+v", held)
	}
}

func mailOfAGoneSourceIsHeld(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: keep")
	flowFile := func(name, keys string) string {
		login := strings.ReplaceAll(r.SettingsAt(server.Addr), "\n", ", ")
		return "flows:\n f:\n  connectors:\n   out: {type: test.send}\n   " + name + ": {type: mail.receive, next: out, " + login + keys + "}"
	}
	r.deliver(invoice("a.xml"))
	e := enginetest.Start(t, flowFile("in", "after: keep"), mail.Receive)
	e.Advance(0)
	e.Close()
	r.deliver(invoice("b.xml"))
	r.move("INBOX", "Invoices")
	e.Start(flowFile("post", "after: keep, mailbox: Invoices"))
	e.Advance(2 * time.Minute)
	var delivered []string
	for _, send := range e.Partner("f/out").Sends() {
		delivered = append(delivered, send.Name)
	}
	want(t, "delivered", delivered, "a.xml", "b.xml")
	if held := e.Jobs(store.Filter{Status: string(record.Failed)}); len(held) != 1 || held[0].Name != "a.xml" {
		t.Errorf("the mail that was taken before is not held: %+v", held)
	}
}

func TestCheckRefusesMailThatGoesRound(t *testing.T) {
	const login = "type: mail.receive, host: imap.example.com, username: u, password: secret-word, next: out, from: " + supplier
	for back, refused := range map[string]bool{"inbox": true, "Archive": false} {
		path := filepath.Join(t.TempDir(), "flows.yaml")
		must(t, os.WriteFile(path, []byte("flows:\n f:\n  connectors:\n   out: {type: folder.send, path: ./out}\n"+
			"   a: {"+login+", after: move, move_to: Done}\n"+
			"   b: {"+login+", mailbox: Done, after: move, move_to: "+back+"}\n"), 0o600))
		cfg, problems := config.Load(path, connectors.All())
		if (cfg == nil) != refused || strings.Contains(fmt.Sprint(problems), "cycle") != refused {
			t.Errorf("with move_to: %s the problems are %v", back, problems)
		}
	}
}

func aDeletedMailIsKeptWithItsJob(t *testing.T, server *imaptest.Server) {
	account := server.NewAccount(t)
	sent := imaptest.Compose(supplier, "two", file("a.xml"), file("terms.pdf"))
	must(t, account.Deliver(sent))
	r := enginetest.Start(t, "flows:\n f:\n  connectors:\n   out: {type: test.send}\n   in: {type: mail.receive, next: out, "+
		strings.ReplaceAll(account.SettingsAt(server.Addr), "\n", ", ")+"after: delete, include: '*.xml'}", mail.Receive)
	r.Advance(0)
	want(t, "INBOX", subjects(t, account, "INBOX"))
	proof, err := r.Store().Proof(t.Context(), r.Jobs(store.Filter{})[0].ID)
	must(t, err)
	if proof.Signed == nil || proof.Signed.Payload.SHA256() != sha256.Sum256(sent) {
		t.Errorf("the job has kept %+v", proof.Signed)
	}
}

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/connectors/as2/as2test"
	"github.com/waybill-flow/waybill/connectors/as2/certs"
	"github.com/waybill-flow/waybill/connectors/sftp/sftptest"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

func TestFolderToOpenSSH(t *testing.T) {
	s := newSite(t)
	sshd := sftptest.New(t, sftptest.Options{})
	target := "out:\n  " + strings.ReplaceAll("type: sftp.send\npath: "+sshd.Dir+"\n"+sshd.Settings(), "\n", "\n  ")

	s.flows("", inbox+"out}", strings.Replace(target, sshd.HostKey, "unknown", 1))
	s.contains(s.exits(1, "check", "--connect"), "ok      connection", "FAILED  host key", sshd.HostKey)
	s.flows("", inbox+"out}", target)
	s.contains(s.run("check", "--connect"), "ok      login")

	files := map[string]string{"empty": "", "Grüße und Küsse.xml": "ä", "large.bin": strings.Repeat("0123456789abcdef", 200_000)}
	for i := range 50 {
		files[fmt.Sprint("small-", i)] = strings.Repeat("x", i*100+1)
	}
	for name, content := range files {
		s.write("in/"+name, content)
	}
	s.contains(s.run("run", "--once"), "53 files received; 53 steps succeeded, 0 failed")
	for name, content := range files {
		if got, err := os.ReadFile(filepath.Join(sshd.Dir, name)); err != nil || string(got) != content {
			t.Errorf("%s arrived with %d of %d bytes: %v", name, len(got), len(content), err)
		}
	}
	if left, _ := os.ReadDir(s.path("in")); len(left) > 0 {
		t.Errorf("the source still holds %v", left)
	}
}

func TestRedPathAndRecoveryByHand(t *testing.T) {
	s := newSite(t)
	p, mail := s.partner(http.StatusServiceUnavailable), smtptest.New(t, smtptest.Options{})
	s.flows(mailSettings(mail.Port()), inbox+"out}",
		p.target("retry: {interval: 20ms, max_attempts: 3}, on_error: [tell, keep]"),
		"tell: {type: notify, to: ops@example.com, subject: '{{.Name}} is stuck'}", "keep: {type: folder.send, path: failed}")
	s.start()
	s.write("in/a.xml", "one")
	job := s.job("a.xml", record.StatusFailed)
	s.contains(s.mail(mail, "a.xml is stuck").Text, "the partner's words", "3 attempts")
	s.contains(s.mail(mail, "[FAILED] f/out").Text, "a.xml", "waybill retry")
	if len(p.got()) != 3 || events(job, record.EventRetrying) != 2 || s.read("failed/a.xml") != "one" {
		t.Fatalf("%d requests, %q on the red path, and the job is %+v", len(p.got()), s.read("failed/a.xml"), job)
	}

	p.answer(http.StatusOK)
	s.contains(s.run("retry", job.ID), "Retried 1 step")
	job = s.job("a.xml", record.StatusSucceeded)
	s.mail(mail, "[RESOLVED]")
	step := job.Steps[0].ID
	s.run("replay", step)
	s.eventually("the replay arrives", func() bool { return len(p.got()) == 5 })
	for i, r := range p.got() {
		if sameKey := strings.Contains(r.header.Get("Idempotency-Key"), step); r.body != "one" || sameKey != (i < 4) {
			t.Errorf("request %d has the body %q and the key %s; the step is %s", i+1, r.body, r.header.Get("Idempotency-Key"), step)
		}
	}
	s.contains(s.run("show", step), "Attempt 4", "MANUAL_RETRY", "by ")
	s.contains(s.run("alerts", "test"), "ok      mail")
	s.contains(s.run("check", "--connect"), "\nsmtp\n")
}

func TestCancelTakesNoRedPath(t *testing.T) {
	s := newSite(t)
	p := s.partner(http.StatusServiceUnavailable)
	s.flows("", inbox+"out}", p.target("retry: {interval: 1h}, on_error: keep"), "keep: {type: folder.send, path: failed}")
	s.start()
	s.write("in/a", "one")
	s.contains(s.run("show", s.job("a", record.StatusRetrying).ID), "Next ", "attempt 2 in 1h")
	s.run("cancel", "--status", "retrying")
	job := s.job("a", record.StatusCanceled)
	if len(job.Steps) != 1 || s.status().Incidents != 0 {
		t.Fatalf("canceling made %+v", job)
	}
	p.answer(http.StatusOK)
	s.run("retry", job.Steps[0].ID)
	s.job("a", record.StatusSucceeded)
}

func TestResendUntilTheAckComes(t *testing.T) {
	s := newSite(t)
	p := s.partner(http.StatusOK)
	s.flows(fmt.Sprint("listen: 127.0.0.1:", s.freePort()), inbox+"out}",
		p.target("ack: callback, resend: {interval: 200ms, max_attempts: 0}, next: done"), "done: {type: folder.send, path: out}")
	s.start()
	s.write("in/a", "one")
	s.eventually("it is resent", func() bool { return len(p.got()) >= 2 })
	if s.read("out/a") != "" {
		t.Fatal("the blue path was fed before the ack")
	}
	// The address of the first send outlives a crash.
	s.kill()
	s.start()
	answer, err := http.Post(p.got()[0].header.Get("Waybill-Ack-URL"), "", nil)
	s.must(err)
	s.must(answer.Body.Close())
	job := s.job("a", record.StatusSucceeded)
	if events(job, record.EventResending) == 0 || events(job, record.EventAckReceived) != 1 || s.read("out/a") != "one" {
		t.Errorf("after the ack was answered %s: %+v", answer.Status, job)
	}
}

func TestAS2ReceiptIsEvidence(t *testing.T) {
	s := newSite(t)
	s.run("cert", "new", "--name", "US", "--out", "us")
	ours, err := certs.Load(s.path("us.crt"), "")
	s.must(err)
	them, err := as2test.NewParty("THEM")
	s.must(err)
	s.must(certs.Save(them.Identity, s.path("them")))
	p := &as2test.Partner{Local: them, Remote: as2test.Party{ID: "US"}}
	p.Remote.Certificate = ours.Certificates[0]
	server := httptest.NewServer(p)
	defer server.Close()
	s.flows("", inbox+"out}", fmt.Sprintf("out: {type: as2.send, url: %q, local: {id: US, certificate: us.crt, key: us.key}, partner: {id: THEM, certificate: them.crt}}", server.URL))
	s.write("in/a.edi", "ISA*00")
	s.run("run", "--once")

	job := s.job("a.edi", record.StatusSucceeded)
	receipt := job.Steps[0].Receipt
	s.contains(s.run("show", job.ID), "Disposition ", "processed", "MIC         "+receipt.MIC)
	s.contains(s.run("jobs", "--ref", receipt.Ref), job.ID)
	s.run("export", job.ID, "--out", "evidence")
	s.contains(s.read("evidence/out/a.edi.mdn"), "Received-Content-MIC")
	s.contains(s.read("evidence/a.edi"), "ISA*00")

	// The receipt outlives the file.
	s.write("flows.yaml", "retention: {payloads: 1s}\n"+s.read("flows.yaml"))
	s.start()
	s.eventually("the payload is removed", func() bool { return ask[record.Job](s, "show", job.ID).PayloadsRemoved })
	s.run("export", job.ID, "--out", "later")
	s.contains(s.read("later/out/a.edi.mdn"), "Received-Content-MIC")
}

func TestItemsFailAlone(t *testing.T) {
	s := newSite(t)
	p := s.partner(http.StatusAccepted)
	s.flows("", inbox+"rows}", "rows: {type: split, format: csv, key: id, next: out}", p.target("workers: 8"))
	rows := "id,state\n"
	for i := range 1200 {
		rows += fmt.Sprintf("k%d,%s\n", i, map[bool]string{true: "bad", false: "good"}[i%400 == 399])
	}
	s.start()
	s.write("in/rows.csv", rows)
	job := s.job("rows.csv", record.StatusFailed)
	if job.Summary != "1,197 succeeded, 3 failed" || len(job.Steps) != 1201 || job.More != "" {
		t.Fatalf("%s, with %d steps", job.Summary, len(job.Steps))
	}
	text := s.run("show", job.ID)
	s.contains(text, "jobs --ref k1199", "--all")
	if lines := strings.Count(text, "\n"); lines > 80 || strings.Index(text, ": succeeded") < strings.LastIndex(text, "f/out: failed") {
		t.Errorf("%d lines, which should be few, with the failures first:\n%s", lines, text)
	}
	s.contains(s.run("jobs", "--ref", "k1199"), job.ID)

	p.answer(http.StatusOK)
	s.contains(s.run("retry", job.ID), "Retried 3 steps")
	s.job("rows.csv", record.StatusSucceeded)
	if len(p.got()) != 1203 {
		t.Errorf("%d requests, want 1203", len(p.got()))
	}
	if files := ask[[]struct{}](s, "export", job.ID); len(files) != 1201 {
		t.Errorf("exported %d files, want the original and 1200 items", len(files))
	}
}

func TestErrorFolderRequeues(t *testing.T) {
	s := newSite(t)
	p := s.partner(http.StatusAccepted)
	s.flows("", inbox+"out, error_folder: failed, requeue: {min_age: 0s, interval: 50ms, max_retries: 1}}", p.target("workers: 1"))
	s.start()
	s.write("in/a", "bad")
	held := func(n int) bool { files, _ := os.ReadDir(s.path("failed")); return len(files) == n }
	s.eventually("it is tried once more, and lies beside its details", func() bool { return len(p.got()) == 2 && held(2) && s.read("failed/a") == "bad" })
	s.job("a", record.StatusFailed)
	s.write("failed/a", "mended")
	s.job("a", record.StatusSucceeded)
	s.eventually("both files are gone", func() bool { return held(0) })
	if got := p.got(); len(got) != 3 || got[2].body != "mended" {
		t.Errorf("the partner got %+v", got)
	}
}

func TestMendingOneRowRepeatsNoOther(t *testing.T) {
	s := newSite(t)
	p := s.partner(http.StatusAccepted)
	s.flows("", inbox+"rows, error_folder: failed, requeue: {min_age: 0s, interval: 50ms, max_retries: 1}}",
		"rows: {type: split, format: csv, next: out}", p.target("ordered: true"))
	s.start()
	s.write("in/pay.csv", "to,sum\nann,1\nbob,2,3\ncy,4\n")
	s.eventually("it lies in the error folder", func() bool { return s.read("failed/pay.csv") != "" })
	s.write("failed/pay.csv", "to,sum\r\n\"bob\",23\r\n\"ann\",1\r\n\"cy\",4\r\n")
	s.job("pay.csv", record.StatusSucceeded)
	s.eventually("the mended row has come", func() bool { return len(p.got()) >= 3 })
	if got := p.got(); len(got) != 3 || !strings.Contains(got[2].body, "bob") {
		t.Errorf("the partner got %+v", got)
	}
}

func TestExecIsAStepLikeAnyOther(t *testing.T) {
	s := newSite(t)
	flowtest.Program(t, "sh")
	s.write("upper.sh", "test -e tried || { touch tried; echo not yet >&2; exit 75; }; tr a-z A-Z")
	s.flows("", inbox+"upper}", "upper: {type: exec, command: [sh, upper.sh], retry: {interval: 0s}, next: out}", "out: {type: folder.send, path: out}")
	s.write("in/a", "hello")
	s.run("run", "--once")
	job := s.job("a", record.StatusSucceeded)
	s.contains(s.run("show", job.ID), "| ", "not yet", "(temporary)", "Attempt 2")
	s.run("export", job.ID, "-o", "x")
	if got := s.read("out/a") + s.read("x/a") + s.read("x/out/a"); got != "HELLOhelloHELLO" {
		t.Errorf("delivered and exported %q", got)
	}
}

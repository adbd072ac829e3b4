package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"

	"github.com/waybill-flow/waybill/connectors/sftp/sftptest"
	"github.com/waybill-flow/waybill/flow/record"
)

func payment(id string) string {
	return `<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.001.001.09"><CstmrCdtTrfInitn><GrpHdr><MsgId>` + id +
		`</MsgId></GrpHdr></CstmrCdtTrfInitn></Document>`
}

func statusReport(id, status string) string {
	return `<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.002.001.10"><CstmrPmtStsRpt><GrpHdr><MsgId>BANK-7</MsgId></GrpHdr>` +
		`<OrgnlGrpInfAndSts><OrgnlMsgId>` + id + `</OrgnlMsgId>` + status + `</OrgnlGrpInfAndSts></CstmrPmtStsRpt></Document>`
}

func TestRecipeBankAnswers(t *testing.T) {
	r := newRecipe(t, "bank-answers.md")
	bank := sftptest.New(t, sftptest.Options{})
	for _, folder := range []string{"in", "out"} {
		r.must(os.Mkdir(filepath.Join(bank.Dir, folder), 0o700))
	}
	r.edit(`host: sftp.bank.example\n.*\n.*\n +host_key: .*`, strings.ReplaceAll(strings.TrimSpace(bank.Settings()), "\n", "\n    "))
	r.edit("after: delete", "after: delete, poll: 50ms, settle: 0s, linger: 0s")
	r.edit("path: ./pay", "path: ./pay, poll: 50ms, settle: 0s")
	keys := openpgp.EntityList{r.pgpKey("bank.asc", openpgp.PublicKeyType)}
	r.folders("pay")
	drop := func(dir, name, content string) {
		r.must(os.WriteFile(filepath.Join(dir, ".new"), []byte(content), 0o600))
		r.must(os.Rename(filepath.Join(dir, ".new"), filepath.Join(dir, name)))
	}
	reply := func(name, content string) { drop(filepath.Join(bank.Dir, "out"), name, content) }

	drop(r.path("pay"), "good.xml", payment("M1"))
	drop(r.path("pay"), "bad.xml", payment("M2"))
	r.contains(r.run("run", "--once"), "2 files still waiting for an answer at payments/answer")
	sealed, err := os.ReadFile(filepath.Join(bank.Dir, "in/good.xml.pgp"))
	r.must(err)
	message, err := openpgp.ReadMessage(bytes.NewReader(sealed), keys, nil, nil)
	r.must(err)
	if plain, err := io.ReadAll(message.UnverifiedBody); err != nil || string(plain) != payment("M1") {
		t.Errorf("the bank got %q, %v", plain, err)
	}

	// A wait keeps the time that it began with, so this is only for the file that gets no answer.
	r.edit("within: 4h", "within: 100ms")
	r.start()
	pending, acceptance := statusReport("M1", "<GrpSts>PDNG</GrpSts>"), statusReport("M1", "<GrpSts>ACCP</GrpSts>")
	reply("pending.xml", pending)
	r.job("pending.xml", record.StatusSucceeded)
	r.job("good.xml", record.StatusAwaitingAck)
	r.kill()
	reply("accepted.xml", acceptance)
	reply("received.xml", statusReport("M2", "<GrpSts>ACCP</GrpSts>"))
	r.start()
	good, answer := r.job("good.xml", record.StatusSucceeded), r.job("accepted.xml", record.StatusSucceeded)
	r.contains(r.run("show", good.ID), `"M1" accepted, in accepted.xml`, answer.ID)
	r.contains(r.run("show", answer.ID), `"M1" accepted, for good.xml.pgp`, good.ID)
	r.run("export", good.ID, "--out", "evidence")
	r.holds(r.path("evidence/answer/good.xml.pgp.receipt"), acceptance)
	r.holds(r.path("evidence/answer/pending.xml"), pending)

	r.job("bad.xml", record.StatusSucceeded)
	reply("refused.xml", statusReport("M2", "<GrpSts>PART</GrpSts><StsRsnInf><AddtlInf>account closed</AddtlInf></StsRsnInf>"))
	r.job("bad.xml", record.StatusFailed)
	r.contains(r.mail(r.mailbox, "bad.xml.pgp delivered and refused").Text, "account closed")

	drop(r.path("pay"), "again.xml", payment("M1"))
	drop(r.path("pay"), "silent.xml", payment("M3"))
	r.job("again.xml", record.StatusFailed)
	silent := r.job("silent.xml", record.StatusFailed)
	r.contains(r.mail(r.mailbox, "silent.xml.pgp delivered and not answered").Text, `"M3"`, "waybill confirm")
	r.run("confirm", silent.ID, "--note", "booked, says the bank")
	r.job("silent.xml", record.StatusSucceeded)

	uploads, err := filepath.Glob(filepath.Join(bank.Dir, "in/*"))
	r.must(err)
	if got := strings.ReplaceAll(fmt.Sprint(uploads), bank.Dir, ""); got != "[/in/bad.xml.pgp /in/good.xml.pgp /in/silent.xml.pgp]" {
		t.Errorf("the bank has %s", got)
	}
	r.run("verify")
}

func TestTheConsoleLinksAWaitAndItsAnswer(t *testing.T) {
	s := newConsole(t, smallFlows+
		"      wait: {type: ack.wait, key: text, within: 4h}\n"+
		"      match: {type: ack.match, for: wait, key: text, refused: 'true', reason: '\"<b>no</b>\"'}\n")
	c := s.as("olga")
	job := s.await(s.submit("invoices/wait", "a.xml", "key"), record.StatusAwaitingAck)
	answer := s.await(s.submit("invoices/match", "status.txt", "key"), record.StatusSucceeded)
	page := c.get("/jobs/"+job).says("refused in status.txt", "<b>no</b>", "only waits again").lacks("same bytes")
	c.get(page.link("/jobs/" + answer)).says("the answer for a.xml").link("/jobs/" + job)
	c.confirm(c.get(page.link("/confirm?")), "note", "it is booked").says("1 step confirmed")
}

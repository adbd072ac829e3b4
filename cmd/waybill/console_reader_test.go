package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

const readersFlows = `
flows:
  invoices:
    connectors:
      rows: {type: split, format: lines, next: shop}
      shop: {type: http.send, url: "PARTNER/sound?key=our-key", on_error: tell, description: Ask Ann about the shop}
      tell: {type: notify, to: ops@example.com}
      patient: {type: http.send, url: PARTNER, retry: {interval: 1h}, deadline: 9h}
      urgent: {type: http.send, url: PARTNER, deadline: 1ms}
      once: {type: dedupe, next: archive}
      archive: {type: folder.send, path: out}
      choose: {type: branch, when: [{if: 'ext == ".xml"', to: patient}], else: archive}
      daily: {type: batch, format: zip, count: 2, wait: 1h, next: archive}
      keyless: {type: pgp.encrypt, public_key: bank.asc, next: archive}
  long:
    connectors:
      in: {type: folder.receive, path: in, poll: 50ms, retry: {max_attempts: 1}, on_error: invoices/tell, next: a}
      a: {type: zip, next: b}
      b: {type: zip, next: c}
      c: {type: zip, next: far}
      far: {type: http.send, url: "http://127.0.0.1:1", retry: {interval: 1h}}
  edi:
    connectors:
      seal: {type: edi.wrap, standard: x12, local: "ZZ:US", partner: "ZZ:ACME", next: send}
      send: {type: folder.send, path: to-acme, next: answer}
      answer: {type: ack.wait, within: 4h}
      open: {type: edi.unwrap, local: "ZZ:US", partner: "ZZ:ACME", acks_for: answer, acknowledge: reply, next: invoices/archive}
      theirs: {type: edi.unwrap, local: "ZZ:ACME", partner: "ZZ:US", acknowledge: open, next: drop}
      reply: {type: discard}
      drop: {type: discard}
  bank:
    connectors:
      pay: {type: folder.send, path: to-bank, next: status}
      status: {type: ack.wait, key: name, within: 50ms}
      report: {type: ack.match, for: status, key: name, refused: 'text == "no"'}
      bundle: {type: batch, format: lines, count: 2, wait: 1h, next: invoices/shop}
`

var (
	commandFlag = regexp.MustCompile(`\s--[a-z]+`)
	machineTime = regexp.MustCompile(`\dT\d\d:\d\d|UTC`)
)

// reads opens a page, and demands that what a reader sees of it has the texts, and no flag or time in another zone.
func (b *browser) reads(path string, texts ...string) {
	b.site.Helper()
	b.open(path)
	for _, text := range texts {
		b.until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	}
	text := must(chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText")))
	if commandFlag.MatchString(strings.ReplaceAll(text, "gpg --", "gpg ")) || machineTime.MatchString(text) || strings.Contains(text, "our-key") {
		b.site.Errorf("%s shows a flag, a time in another zone or a key:\n%s", path, text)
	}
}

// TestTheConsoleSpeaksToItsReader has one engine and one browser for all its parts, which come in order.
func TestTheConsoleSpeaksToItsReader(t *testing.T) {
	mailbox := smtptest.New(t, smtptest.Options{})
	s := stoppedConsole(t, mailSettings(mailbox.Settings().Port)+readersFlows)
	s.edit("timezone: UTC", "timezone: Asia/Kathmandu")
	s.start()
	b := newBrowser(t, s)
	for _, part := range []func(*consoleSite, *browser){
		homeCountsFilesAsFiles, noFlagsAndOneZone, aConnectorsPage, pauseWarnsOfADeadline, graphScrollsToWhatIsDown,
		ediWaitsAndBatches, answersAndBatchesThatFail,
	} {
		part(s, b)
	}

	b.open("/jobs")
	zone := must(time.LoadLocation("Asia/Kathmandu"))
	s.stop()
	b.sees("#offline", "cannot be reached")
	heard := must(chromedp.Run(b.ctx, chromedp.Evaluate[int64]("lastHeard.getTime() + skew")))
	b.sees("#offline", time.UnixMilli(heard).In(zone).Format("at 15:04:05,"))
}

func (b *browser) onPhone() { b.do(chromedp.EmulateViewport(360, 740)) }

func homeCountsFilesAsFiles(s *consoleSite, b *browser) {
	rows := s.await(s.submit("invoices/rows", "prices.txt", strings.Repeat("sku\n", 199)+"malformed\n"), record.StatusFailed)
	s.must(os.Remove(s.path("in")))
	s.eventually("a row and a listing are mailed about", func() bool { return s.reportRows()["tell"].Passed >= 2 })
	b.logIn() // only now, since Home keeps the day's figures for a while
	b.reads("/", "1 item not delivered")
	b.until(`/^Received1Delivered199Waiting/.test(document.querySelector('#day .figures').textContent.replace(/\s/g, ''))`)
	b.show("reader-home")
	b.reads("/flows/long/in")
	b.until(`document.querySelector('#figures [href*="arrived"] b').textContent === "0"`)
	s.must(os.Mkdir(s.path("in"), 0o700))

	s.run("cancel", rows)
	b.onPhone()
	b.reads("/jobs?name=prices", "Canceled", "199 succeeded, 1 canceled")
	b.show("reader-partly")
}

func noFlagsAndOneZone(s *consoleSite, b *browser) {
	expired := s.whole(s.await(s.submit("invoices/urgent", "late.xml", "x"), record.StatusFailed))
	deadline := expired.Received.Add(time.Millisecond).In(must(time.LoadLocation("Asia/Kathmandu"))).Format(time.TimeOnly)
	b.reads("/jobs/"+expired.ID, "the deadline passed at", "Times are in Asia/Kathmandu")
	b.sees("#issues .cause", deadline)
	s.await(s.submit("invoices/once", "first.xml", "same"), record.StatusSucceeded)
	repeat := s.await(s.submit("invoices/once", "second.xml", "same"), record.StatusFailed)
	b.reads("/jobs/"+repeat, "it repeats job", "To let it through, use Let through")
	b.reads("/", "the deadline passed at", "it repeats job")
	b.reads("/deliveries?status=failed", "the deadline passed at")
	b.reads("/flows/invoices/once", "let one through")
}

func aConnectorsPage(s *consoleSite, b *browser) {
	s.await(s.submit("invoices/patient", "a.xml", "x"), record.StatusRetrying)
	b.reads("/flows/invoices/shop", "POST "+s.acme.URL+"/sound", "Ask Ann about the shop")
	b.reads("/flows/invoices/archive", "Writes to", "/out")
	b.reads("/flows/invoices/tell", "ops@example.com")
	b.reads("/flows/invoices/choose", `ext == ".xml" → invoices/patient`, "Else")
	b.show("reader-branch")
	b.reads("/flows/invoices/keyless", "Parked", "It cannot start", "bank.asc")
	b.show("reader-parked")
	b.reads("/flows/invoices/patient", "1 step will be tried again", "the folder /inbound is read-only")
	b.show("reader-retrying")
}

func pauseWarnsOfADeadline(s *consoleSite, b *browser) {
	const warning = "files that still wait 9h after they arrived fail as expired. The first does at"
	b.reads("/flows/invoices/patient", "A pause does not stop its deadline")
	b.click(`[formaction="/pause"]`)
	b.sees("#flash", warning)
	b.sees("#deadline", warning)
	b.show("reader-paused")
	b.reads("/", warning)
	s.contains(s.run("pause", "invoices/patient"), warning)
}

func graphScrollsToWhatIsDown(s *consoleSite, b *browser) {
	const inView = `(box => box.left >= 0 && box.right <= innerWidth)(document.querySelector('#picture [href$="/far"] .node').getBoundingClientRect())`
	viaAPI(s, api.Poll, api.ConnectorRequest{Connector: "long/in"})
	b.onPhone()
	b.open("/flows/long")
	b.until("!" + inView)
	for i := range 5 {
		s.await(s.submit("long/far", fmt.Sprint(i), "x"), record.StatusRetrying)
	}
	b.until("document.querySelector('#picture .down') && " + inView)
	b.open("/flows/long")
	b.until(inView)
	b.show("reader-down")
}

func ediWaitsAndBatches(s *consoleSite, b *browser) {
	sent := s.await(s.submit("edi/seal", "invoice.edi", "ST*810*1~BIG*20300107*INV-1~SE*3*1~"), record.StatusAwaitingAck)
	b.reads("/jobs/"+sent, "ZZ:ACME", "(810)", "for an answer to IN group 1")
	b.until("!document.querySelector('[formaction=\"/retry\"]')")
	b.show("reader-edi-waiting")
	b.reads("/flows/edi/answer", "invoice.edi")
	b.show("reader-wait")
	received := s.await(s.submit("edi/theirs", "inbound.edi", s.read("to-acme/invoice.edi")), record.StatusSucceeded)
	s.await(sent, record.StatusSucceeded)
	b.reads("/jobs/"+sent, "accepted in inbound")
	b.show("reader-edi-answered")
	b.reads("/jobs/"+received, "(810) from ZZ:US to ZZ:ACME", "acknowledged: accepted (997)")
	b.show("reader-edi-received")

	member := s.await(s.submit("invoices/daily", "one.xml", "1"), record.StatusBatched)
	b.reads("/jobs/"+member, "In a batch that closes")
	b.show("reader-member")
	b.reads("/flows/invoices/daily", "1 file in open batches", "Batched\n1")
	b.show("reader-batcher")
	s.await(s.submit("invoices/daily", "two.xml", "2"), record.StatusSucceeded)
	b.reads("/jobs/"+s.whole(member).Steps[0].Batch.Job, "2 files")
	b.show("reader-batch")
	b.reads("/jobs")
	b.show("reader-jobs")
}

func answersAndBatchesThatFail(s *consoleSite, b *browser) {
	overdue := s.await(s.submit("bank/pay", "overdue.xml", "x"), record.StatusFailed)
	b.reads("/jobs/"+overdue, "It was delivered before this step", "no answer to")
	b.sees("#title #retry:not(.primary)", "Wait again")
	b.show("reader-overdue")
	b.reads("/flows/bank/status", "Wait again for 1 failed", "Answered by", "bank/report")

	miscounted := strings.NewReplacer("SE*3*", "SE*9*", "000000001", "000000002").Replace(s.read("to-acme/invoice.edi"))
	faulty := s.await(s.submit("edi/theirs", "faulty.edi", miscounted), record.StatusFailed)
	b.reads("/jobs/"+faulty, "the document has 3 segments", "acknowledged: rejected (997)")
	b.until("!/0 attempts|No attempt yet|retry|was delivered before/i.test(document.querySelector('#issues').innerText + document.querySelector('#steps').innerText)")
	b.show("reader-faulty")

	member := s.submit("bank/bundle", "sound.txt", "sound")
	s.submit("bank/bundle", "unsound.txt", "malformed")
	b.reads("/jobs/"+member, "Its batch has failed")
	b.until("!document.querySelector('#cancel')")
	b.show("reader-member-failed")
	b.reads("/", "delivered and not answered")
	b.show("reader-troubles")
}

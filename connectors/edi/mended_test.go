package edi_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/connectors"
	"github.com/waybill-flow/waybill/connectors/edi"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

func startWith(t *testing.T, standard, unwrapKeys string) rig {
	return rig{enginetest.Start(t, flowWith(standard, unwrapKeys), types...), t}
}

func TestATestAcknowledgmentSettlesOnlyATest(t *testing.T) {
	answer := edited(fromAcme(1, groupOf("FA", 1, a997("IN*1", "AK9*A*1*1*1"))), "*P*", "*T*")
	for standard, want := range map[string]record.StepState{"x12": record.AwaitingAck, "x12, test: true": record.Succeeded} {
		r := startWith(t, standard, "accept_test: true")
		job := r.Deliver("f/wrap", "invoice", invoice)
		r.receive(answer)
		r.is(job, "wait", want)
	}
}

func TestATestConnectorRefusesAProductionEnvelope(t *testing.T) {
	const keys = "{standard: x12, test: true}"
	holds(t, "the failure", fmt.Sprint(process(t, edi.Wrap, keys, twoOrders).failure), "ISA does not mark it as a test")
	test := edited(twoOrders, "*P*", "*T*")
	same(t, "passed", process(t, edi.Wrap, keys, test).passed, test)
}

func TestAnAnswerIsTakenOutOfAWholeInterchange(t *testing.T) {
	r := startWith(t, "x12", "split: none")
	job := r.Deliver("f/wrap", "invoice", invoice)
	orders := groupOf("PO", 2, order(1))
	r.receive(fromAcme(7, groupOf("FA", 1, a997("IN*1", "AK9*A*1*1*1")), orders))
	r.is(job, "wait", record.Succeeded)
	same(t, "the ERP's files", r.sent("f/erp"), fromAcme(7, orders))
}

func TestAMendedCopyBringsOnlyWhatWasMissing(t *testing.T) {
	for keys, want := range map[string]string{
		"split: document": fromAcme(2, groupOf("PO", 2, order(2))),
		"split: none":     fromAcme(905, groupOf("PO", 17, order(2))),
	} {
		r := startWith(t, "x12", keys)
		r.receive(edited(twoOrders, "SE*3*0002", "SE*4*0002"))
		job := r.receive(twoOrders)
		r.retry(r.is(job, "open", record.Failed, "other bytes").ID, true)
		same(t, keys, r.sent("f/erp")[1:], want)
		holds(t, "the second 997", r.sent("f/acks")[1], "AK9*A*2*2*2~")
	}
}

func TestAnAnswerAboutOtherDocumentsDoesNotAccept(t *testing.T) {
	for _, c := range []struct{ standard, text, answer string }{
		{"x12", invoice, fromAcme(1, groupOf("FA", 1, a997("IN*1", "AK2*810*0002", "AK5*A", "AK9*A*1*1*1")))},
		{"edifact", edifactInvoice, contrl("UCI+1+US:ZZ+ACME:ZZ+7", "UCM+2+INVOIC:D:96A:UN+7")},
	} {
		r := start(t, c.standard)
		job := r.Deliver("f/wrap", "invoice", c.text)
		r.receive(c.answer)
		r.is(job, "wait", record.Failed, "it names the document 2, which was not sent")
	}
}

func TestAStrayReleaseCharacterThrows(t *testing.T) {
	wrap := build(t, edi.Wrap, "{standard: edifact, "+parties+"}")
	holds(t, "the failure", fmt.Sprint(wrap("UNH+1+INVOIC:D:96A:UN'FTX+what? no'UNT+3+1'").failure), `segment 2: FTX has a "?" before no separator`)
	holds(t, "passed", fmt.Sprint(wrap("UNH+1+INVOIC:D:96A:UN'FTX+what?? no?+'UNT+3+1'").passed), "FTX+what?? no?+'")
}

func TestCheckKnowsThatABatchDropsWaitKeys(t *testing.T) {
	const text = `
flows:
  f:
    connectors:
      in: {type: http.receive, path: /in, auth: none, next: wrap}
      wrap: {type: edi.wrap, next: gather}
      gather: {type: batch, format: lines, wait: 1m, next: wait}
      wait: {type: ack.wait, within: 1h}
`
	path := filepath.Join(t.TempDir(), "flows.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	_, problems := config.Load(path, connectors.All())
	holds(t, "the problems", fmt.Sprint(problems), "put the batch before f/wrap")
}

func TestABadMemberFailsBeforeItJoinsTheBatch(t *testing.T) {
	r := start(t, "x12")
	r.Deliver("f/gather", "first.edi", invoice)
	r.is(r.Deliver("f/gather", "cut.edi", "ST*810*1~BIG*1~"), "gather", record.Failed, "f/wrap would not take cut.edi", "without its SE")
	r.is(r.Deliver("f/gather", "empty.edi", ""), "gather", record.Failed, "empty.edi: the file holds no document")
	r.is(r.Deliver("f/gather", "open.edi", strings.TrimSuffix(invoice, "~")), "gather", record.Failed, "would run into the next file")
	r.Deliver("f/gather", "second.edi", invoice)
	r.is(r.Deliver("f/gather", "pipes.edi", edited(invoice, "*", "|")), "gather", record.Failed, `it has "|" between its elements`)
	r.is(r.Deliver("f/gather", "whole.edi", edited(twoOrders, "ACME", "US  ", "US  ", "ACME")), "gather", record.Failed, "an envelope of its own")
	r.Deliver("f/gather", "third.edi", invoice)
	holds(t, "the envelope", fmt.Sprint(r.sent("f/acme")), "GE*3*1~")
}

func TestARepeatedAcknowledgmentSettlesNoLaterFile(t *testing.T) {
	r := start(t, "x12")
	own := func(number int) string {
		return edited(fromAcme(number, groupOf("IN", 1, order(1))), "ACME", "US  ", "US  ", "ACME")
	}
	answer := fromAcme(50, groupOf("FA", 1, a997("IN*1", "AK9*A*1*1*1")))
	first := r.Deliver("f/wrap", "first", own(1))
	r.receive(answer)
	r.is(first, "wait", record.Succeeded)
	second := r.Deliver("f/wrap", "second", own(2))
	r.is(r.receive(answer), "open", record.Succeeded, "not passed on")
	r.is(second, "wait", record.AwaitingAck)
	r.receive(edited(answer, "300106*1700", "300107*0900"))
	r.is(second, "wait", record.Succeeded)
}

func TestAnAnswerThatCountsOtherwiseDoesNotAccept(t *testing.T) {
	for ak9, want := range map[string]string{"AK9*A*5*5*5": "it speaks of 5 documents", "AK9*A*2*1": "only 1 of the 2", "AK9*A*2*1*2": "only 1 of the 2"} {
		r := start(t, "x12")
		job := r.Deliver("f/wrap", "invoices", invoice+invoice)
		r.receive(fromAcme(1, groupOf("FA", 1, a997("IN*1", ak9))))
		r.is(job, "wait", record.Failed, want)
	}
}

func TestAnInterchangeThatIsTwiceInABatchGoesOnce(t *testing.T) {
	r := start(t, "x12")
	own := func(number int) string {
		return edited(fromAcme(number, groupOf("IN", number, order(1))), "ACME", "US  ", "US  ", "ACME") + "\n"
	}
	for _, number := range []int{1, 1, 2} {
		r.Deliver("f/gather", "own.edi", own(number))
	}
	same(t, "sent", r.sent("f/acme"), own(1)+own(2))
}

func TestADamagedRepeatIsNotRejectedUnasked(t *testing.T) {
	for _, damaged := range []string{twoOrders[:len(twoOrders)-30], edited(twoOrders, "SE*3", "SE*4")} {
		r := start(t, "x12")
		first := r.receive(twoOrders)
		step := r.is(r.receive(damaged), "open", record.Failed, "it is damaged", first)
		r.got("f/acks", 1)
		r.retry(step.ID, true)
		r.got("f/acks", 2)
		r.is(r.receive(twoOrders), "open", record.Succeeded, "not passed on")
		r.got("f/erp", 2)
	}
}

func TestTwoInterchangesOfOneFileMayNotShareANumber(t *testing.T) {
	for _, first := range []string{twoOrders, twoMessages} {
		r := process(t, edi.Wrap, "{}", first+edited(first, "PO-1", "PO-9", "BGM+220", "BGM+221"))
		holds(t, "the failure", fmt.Sprint(r.failure), "has the control number of another")
	}
}

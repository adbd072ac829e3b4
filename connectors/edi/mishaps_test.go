package edi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/connectors/edi"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestAnAcceptanceMustCoverAllThatWasSent(t *testing.T) {
	r := start(t, "x12")
	for n, c := range []struct {
		ak9   string
		state record.StepState
		words string
	}{
		{"AK9*A*1*1*1", record.Failed, "only 1 of the 3 documents"},
		{"AK9*E*3*2*2", record.Failed, "only 2 of the 3 documents"},
		{"AK9*A*0*0*0", record.Failed, "not all of it is accepted"},
		{"AK9*A*3*3*003", record.Succeeded, "accepted"},
		{"AK9*A", record.Succeeded, "accepted"},
	} {
		job := r.Deliver("f/wrap", "invoices", invoice+invoice+invoice)
		r.receive(fromAcme(n+1, groupOf("FA", 1, a997(fmt.Sprint("IN*", n+1), c.ak9))))
		r.is(job, "wait", c.state, c.words)
	}
}

func toAcme(number int, groups ...string) string {
	return edited(fromAcme(number, groups...), "ACME", "US  ", "US  ", "ACME")
}

func TestOne997DoesNotAcceptTwoGroupsOfOneNumber(t *testing.T) {
	r := start(t, "x12")
	job := r.Deliver("f/wrap", "orders", toAcme(1, groupOf("PO", 1, order(1)))+toAcme(2, groupOf("PO", 1, order(2))))
	r.receive(fromAcme(1, groupOf("FA", 1, a997("PO*1", "AK9*A*1*1*1"))))
	r.is(job, "wait", record.Failed, "only 1 of the 2 documents")
}

func TestAPartThatIsOnlyReceivedKeepsTheWaitOpen(t *testing.T) {
	r := start(t, "edifact")
	job := r.Deliver("f/wrap", "invoice", edifactInvoice)
	r.receive(contrl("UCI+1+US:ZZ+ACME:ZZ+7", "UCM+1+INVOIC:D:96A:UN+8"))
	r.is(job, "wait", record.AwaitingAck)
	r.receive(contrl("UCI+1+US:ZZ+ACME:ZZ+7"))
	r.is(job, "wait", record.Succeeded)
}

func TestAnInterchangeDoesNotGoTwiceInOneFile(t *testing.T) {
	r := process(t, edi.Wrap, "{}", twoOrders+"\n"+twoOrders)
	holds(t, "the failure", fmt.Sprint(r.passed, r.failure), "[] interchange 000000905 from ZZ:ACME is in the file twice")
}

func TestAMemberThatIsCutOffDoesNotRunIntoTheNext(t *testing.T) {
	for standard, whole := range map[string]string{
		"x12":     "ST*810*1~BIG*20300107*INV-1~TDS*100~SE*0*1~",
		"edifact": "UNH+1+INVOIC:D:96A:UN'BGM+380+A?'1'MOA+9:100'UNT+4+1'",
	} {
		wrap := build(t, edi.Wrap, "{"+parties+", standard: "+standard+"}")
		for cut := 1; cut < len(whole); cut++ {
			if r := wrap(whole[:cut] + "\n" + whole + "\n"); r.failure == nil {
				t.Errorf("cut after %q, it went as %q", whole[:cut], r.passed)
			}
		}
		// The last segment of a file needs no terminator.
		if r := wrap(whole + "\r\n" + whole[:len(whole)-1] + "\r\n\x1a"); r.failure != nil {
			t.Errorf("whole documents fail: %v", r.failure)
		}
	}
}

func TestAnInterchangeThatIsCutOffDoesNotSwallowTheNext(t *testing.T) {
	unwrap := build(t, edi.Unwrap, "{split: none, repeat_window: 0s}")
	for _, c := range []struct{ first, next string }{
		{twoOrders, fromAcme(906, groupOf("PO", 18, order(3)))},
		{twoOrders, edited(fromAcme(906, groupOf("PO", 18, order(3))), "*", "|", "~", "\n")},
		{twoOrders, twoMessages},
		{twoMessages, twoOrders},
		{"UNA:+.? '" + twoMessages, twoOrders},
		{"UNA:+.? '" + twoMessages, "UNA:+.? '" + twoMessages},
		{fromAcme(1, groupOf("PO", 1, binaryDocument(strings.Repeat("x", 300)))), twoOrders},
		{twoMessages, edited(twoMessages, "R905", "R906")},
		{twoMessages, "UNA:+.? '" + edited(twoMessages, "R905", "R906")},
	} {
		for cut := strings.IndexAny(c.first, "~'") + 1; cut < len(c.first)-1; cut++ {
			for _, lineEnd := range []string{"", "\r\n"} {
				same(t, "after "+c.first[:cut], unwrap(c.first[:cut]+lineEnd+c.next).passed, c.next)
			}
		}
	}
}

func binaryDocument(content string) string {
	return fmt.Sprintf("ST*275*0007~BIN*%d*%s~SE*3*0007~", len(content), content)
}

func TestAnInterchangeInsideASoundDocumentStaysItsContent(t *testing.T) {
	r := process(t, edi.Unwrap, "{}", edited(fromAcme(1, groupOf("PO", 1, binaryDocument(twoOrders))), "IEA*1*000000001", "IEA*2*000000001"))
	if len(r.passed) != 0 || len(r.causes) != 1 {
		t.Errorf("%q passed, and %q failed", r.passed, r.causes)
	}
}

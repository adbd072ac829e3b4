package alerts

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestFailedFilesRemindDaily(t *testing.T) {
	r := newRig(t)
	r.notify(throws(acme, 1, 3)...)
	r.pass(time.Hour)
	r.notify(mended(record.Succeeded, thrown(acme, 2))...)
	r.restart()
	r.pass(2 * flow.Day)
	const subject = "[FAILED] invoices/acme: 2 files not delivered"
	mails := r.take("[FAILED] invoices/acme: 3 files not delivered", subject+" (still, after 1d)", subject+" (still, after 2d)")
	r.wantText(mails[2].Text, "inv-1.xml, inv-3.xml\n", "permission denied", "waybill retry")
	r.reload(func(c *config.Config) { c.Alerts.RemindEvery = 0 })
	r.pass(3 * flow.Day)
	r.take()
}

func TestThePartnerIsBackOnce(t *testing.T) {
	e, mail := startEngine(t, "", "retry: {max_attempts: 1}")
	e.Partner(acme).Fails(flow.Unreachable)
	e.Deliver(inbox, "a.xml", "x")
	e.Advance(time.Hour)
	mail.take("[FAILED] invoices/acme: 1 file not delivered")
	e.Partner(acme).OnSend(nil)
	for n := range 3 {
		e.Deliver(inbox, fmt.Sprintf("b%d.xml", n), "x")
		e.Advance(time.Hour)
	}
	mail.wantText(mail.take("[WARNING] invoices/acme: working again, but 1 file not delivered")[0].Text, "a.xml", "To send it now, run:")
}

func TestAnIncidentsOwnFileDoesNotShowThatThePartnerIsBack(t *testing.T) {
	r := newRig(t)
	failure := thrown(inbox, 1)
	r.notify(failure)
	r.pass(time.Hour)
	r.arrive()
	back := func() bool {
		tracker, err := loadTracker(r.Context(), r.store, r.settings.Load(), r.time())
		r.must(err)
		r.must(tracker.followUp(r.Context()))
		return !tracker.list[0].Back.IsZero()
	}
	if !back() {
		t.Error("another file does not show it")
	}
	r.must(r.store.Notify(r.Context(), mended(record.Succeeded, failure)...))
	if back() {
		t.Error("a file whose notice is not read yet shows it")
	}
}

func TestLaterMailsSayThatAnEarlierDeliveryStands(t *testing.T) {
	r := newRig(t)
	failure := thrown(acme, 1)
	failure.DeliveredTo = "invoices/bank"
	r.notify(failure)
	r.pass(flow.Day + time.Hour)
	r.notify(mended(record.Canceled, failure)...)
	r.pass(time.Hour)
	const failed = "[FAILED] invoices/acme: 1 file failed after delivery to invoices/bank"
	for _, mail := range r.take(failed, failed+" (still, after 1d)", "[RESOLVED] invoices/acme: 1 failed file canceled after delivery to invoices/bank") {
		r.wantText(mail.Text, "Send nothing in again")
	}
}

func TestEndlessCausesMakeFewIncidents(t *testing.T) {
	r := newRig(t)
	notices := throws(acme, 1, 200)
	for n := range notices {
		notices[n].Failure.Cause = "no customer " + strings.Repeat("x", n+1)
	}
	r.notify(notices...)
	r.pass(time.Minute)
	if incidents, mails := r.incidents(), r.server.Mails(); len(incidents) != maxPatterns+1 || len(mails) != maxPatterns+1 {
		t.Errorf("%d incidents and %d mails", len(incidents), len(mails))
	}
}

func TestResolvedSaysThatOthersAreStillFailed(t *testing.T) {
	r := newRig(t)
	r.notify(throws(acme, 1, 2)...)
	r.pass(time.Hour)
	moved := thrown(acme, 2)
	moved.Failure.Cause = "the disk is full"
	r.notify(moved, mended(record.Succeeded, thrown(acme, 1))[0])
	r.pass(time.Hour)
	r.take("[FAILED] invoices/acme: 2 files not delivered", "[RESOLVED] invoices/acme: 1 failed file delivered (1 other still failed)",
		"[FAILED] invoices/acme: 1 file not delivered after a retry")
}

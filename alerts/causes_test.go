package alerts

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow/record"
)

func TestManyVariantsOfOneCauseHideNoOther(t *testing.T) {
	for _, kind := range []record.NoticeType{record.NoticeThrown, record.NoticeReported} {
		t.Run(string(kind), func(t *testing.T) {
			r := newRig(t)
			notices := throws(acme, 1, 300)
			for i := range notices {
				notices[i].Type, notices[i].Failure.Cause = kind, fmt.Sprintf("HTTP 400: row %d is not valid", i)
			}
			notices[150].Failure.Cause = "HTTP 400: this account is closed"
			notices[200].Failure.Cause = "HTTP 410: row 200 is not valid"
			r.notify(notices...)
			r.pass(time.Minute)
			var mailed, listed string
			for _, m := range r.server.Mails() {
				mailed += m.Text
			}
			for _, incident := range r.incidents() {
				listed += fmt.Sprint(incident.Causes, incident.Names)
			}
			if mails := len(r.server.Mails()); mails > 3 {
				t.Errorf("%d mails for three causes", mails)
			}
			r.wantText(mailed, "this account is closed", "inv-151.xml", "HTTP 410")
			r.wantText(listed, "this account is closed (inv-151.xml)", "HTTP 410", "inv-300.xml")
		})
	}
}

func TestCausesThatDifferOnlyInTheNameAreOne(t *testing.T) {
	r := newRig(t)
	notices := throws(acme, 1, 30)
	for i := range notices {
		notices[i].Failure.Cause = "cannot write /in/" + notices[i].Name
	}
	r.notify(notices...)
	r.pass(time.Minute)
	r.wantText(r.take("[FAILED] invoices/acme: 30 files not delivered")[0].Text, "cannot write /in/inv-1.xml (and 29 such failures)")
}

func TestOneNameReportedOftenHidesNoOther(t *testing.T) {
	r := newRig(t)
	report := condition(record.NoticeReported, inbox, "login", "wrong password")
	for _, name := range append(slices.Repeat([]string{"bolt"}, 40), "cargo") {
		report.Name = name
		r.notify(report)
	}
	r.pass(time.Minute)
	r.wantText(r.take("[WARNING] invoices/inbox: 41 refused logins")[0].Text, "bolt, cargo\n")
	if names := r.incidents()[0].Names; !slices.Equal(names, []string{"bolt", "cargo"}) {
		t.Errorf("names %v", names)
	}
}

func changed(cause string) record.Notice {
	n := condition(record.NoticeRaised, inbox, "untaken", cause)
	n.News = true
	return n
}

func TestAConditionTellsEachNewCause(t *testing.T) {
	const subject = "[WARNING] invoices/inbox: some files cannot be taken"
	r := newRig(t)
	r.notify(condition(record.NoticeRaised, inbox, "untaken", "old is a link"))
	r.pass(time.Minute)
	r.take(subject)
	r.notify(changed("payroll.csv is a link"), changed("b.xml is locked"), changed("b.xml is locked; c.xml is locked"))
	r.pass(4 * time.Minute)
	r.take()
	r.pass(time.Minute)
	text := r.take(subject + " (changed)")[0].Text
	r.wantText(text, "payroll.csv", "c.xml")
	if strings.Count(text, "b.xml") != 1 {
		t.Errorf("b.xml is not told once in:\n%s", text)
	}
}

func TestAConditionThatKeepsChangingSlowsDown(t *testing.T) {
	r := newRig(t)
	for i := range 8 * 60 {
		r.notify(changed(fmt.Sprint("request x", i, " failed")))
		r.pass(time.Minute)
	}
	if mails := len(r.server.Mails()); mails < 8 || mails > 14 {
		t.Errorf("%d mails in eight hours", mails)
	}
	r.pass(3 * time.Hour)
	r.read = len(r.server.Mails())
	for _, cause := range []string{"a.xml is locked", "b.xml is locked"} {
		r.notify(changed(cause))
		r.pass(6 * time.Minute)
		r.take("[WARNING] invoices/inbox: some files cannot be taken (changed)")
	}
}

func TestAListingGoesFromWarningToFailureInOneThread(t *testing.T) {
	r := newRig(t)
	raised := condition(record.NoticeRaised, inbox, record.ConditionPoll, "no route")
	throw := thrown(inbox, 1)
	throw.Via = record.ViaPoll
	news := raised
	news.News, news.Failure.Cause = true, "the host key has changed"
	for _, n := range []record.Notice{raised, throw, news, mended(record.Succeeded, throw)[0]} {
		r.notify(n)
		r.pass(10 * time.Minute)
	}
	const cannot = " invoices/inbox: cannot look for files"
	r.take("[WARNING]"+cannot, "[FAILED]"+cannot, "[FAILED]"+cannot+" (changed)", "[RESOLVED] invoices/inbox: looking for files again")
}

func TestACommandNamesNoStepOnceAnIncidentHasSeveral(t *testing.T) {
	r := newRig(t)
	notices := throws(acme, 1, 2)
	for i := range notices {
		notices[i].Failure.Next.Command = "waybill retry --force " + notices[i].Step
	}
	for i, want := range []string{notices[0].Step, "STEP"} {
		r.notify(notices[i])
		r.pass(time.Minute)
		if got := r.incidents()[0].Next.Command; got != "waybill retry --force "+want {
			t.Errorf("with %d files the command is %q", i+1, got)
		}
	}
}

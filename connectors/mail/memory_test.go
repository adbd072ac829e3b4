package mail_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/mail"
	"github.com/waybill-flow/waybill/connectors/mail/imaptest"
	"github.com/waybill-flow/waybill/flow"
)

func aCopyIsHeld(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: keep\n")
	original := invoice("a.xml")
	r.deliver(original)
	r.poll()
	r.deliver(original, invoice("a.xml"))
	r.poll()
	held := 0
	for _, job := range r.in.Jobs() {
		if job.Hold != nil {
			held++
		}
	}
	r.wantJobs("a.xml", "a.xml", "a.xml")
	if held != 1 {
		t.Errorf("%d jobs are held, want only the copy's", held)
	}
}

func aCopyInOneBatchIsHeld(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: delete\n")
	original := invoice("a.xml")
	r.deliver(original, original)
	r.poll()
	r.wantJobs("a.xml", "a.xml")
	if jobs := r.in.Jobs(); (jobs[0].Hold == nil) == (jobs[1].Hold == nil) {
		t.Errorf("the jobs are held for %v and %v, want one held", jobs[0].Hold, jobs[1].Hold)
	}
}

func aSecondDeliveryIsHeld(t *testing.T, server *imaptest.Server) {
	const keys = "after: move\nmove_to: Done"
	r := newRig(t, server, keys)
	original := invoice("a.xml")
	must(t, r.Append("INBOX", original, monday))
	r.poll()
	r.now = r.now.Add(5 * flow.Day)
	r.poll()
	must(t, r.Append("INBOX", original, r.now))
	r.poll()
	r.wantJobs("a.xml", "a.xml")
	if jobs := r.in.Jobs(); jobs[0].Hold != nil || jobs[1].Hold == nil {
		t.Errorf("the jobs are held for %v and %v, want the second held", jobs[0].Hold, jobs[1].Hold)
	}
	r.now = r.now.Add(8 * flow.Day)
	r.reload(keys)
	r.poll()
	r.wantKeys(0)
}

func aRestoredMailWithoutAnIDIsHeld(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: delete")
	original := []byte("From: " + supplier + "\r\nContent-Type: application/xml; name=a.xml\r\n\r\n<a/>\r\n")
	for _, arrived := range []time.Time{monday, monday.Add(flow.Day), monday} {
		must(t, r.Append("INBOX", original, arrived))
		r.poll()
	}
	r.wantJobs("a.xml", "a.xml", "a.xml")
	if jobs := r.in.Jobs(); jobs[1].Hold != nil || jobs[2].Hold == nil {
		t.Errorf("the next day's is held for %v, and the restored one for %v", jobs[1].Hold, jobs[2].Hold)
	}
}

func mailThatWouldGoRoundStays(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: move\nmove_to: Second")
	next := func(address flow.Address, keys string) {
		r.env.Address = address
		r.env.Build(t, mail.Receive, strings.Replace(r.SettingsAt(r.link.Addr), "127.0.0.1", "localhost", 1)+"after: move\n"+keys)
	}
	next("f/second", "mailbox: Second\nmove_to: Third")
	next("f/third", "mailbox: Third\nmove_to: INBOX\nsubject: round")
	r.deliver(invoice("round.xml"), invoice("straight.xml"))
	r.poll()
	r.wantJobs("straight.xml")
	r.wantIn("INBOX", "round.xml")
	r.wantTrouble("untaken", "f/third would move")
}

func mailThatKeepsComingBackStays(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: move\nmove_to: Done")
	r.deliver(invoice("a.xml"))
	for range 2 {
		r.poll()
		r.move("Done", "INBOX")
	}
	r.poll()
	r.poll()
	r.wantJobs("a.xml", "a.xml", "mail from "+supplier)
	r.wantIn("INBOX", "a.xml")
}

func rewrittenMailIsNotTakenAgain(t *testing.T, server *imaptest.Server) {
	const head = "From: " + supplier + "\r\nMessage-ID: <1@acme.example>\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n"
	part := func(name, fields, content string) string {
		return "--b\r\nContent-Type: application/xml; name=" + name + "\r\n" + fields + "\r\n" + content + "\r\n"
	}
	compose := func(parts ...string) []byte { return []byte(head + strings.Join(parts, "") + "--b--\r\n") }
	a, b := part("a.xml", "", "a"), part("b.xml", "", "b")
	detached := part("b.xml", "X-Mozilla-Altered: AttachmentDetached\r\n", "You deleted an attachment.")

	r := newRig(t, server, "after: keep")
	must(t, r.Append("INBOX", compose(a, b), monday))
	r.poll()
	must(t, r.Append("INBOX", compose(a, detached), monday)) // the old version is expunged only later
	r.poll()
	r.move("INBOX", "Aside")
	must(t, r.Append("INBOX", compose(a), monday))
	r.poll()
	r.reload("after: keep")
	r.poll()
	r.wantJobs("a.xml")

	must(t, r.Append("INBOX", compose(b), monday.Add(time.Hour)))
	must(t, r.Append("INBOX", compose(part("c.xml", "", "c")), monday))
	r.poll()
	r.wantJobs("a.xml", "b.xml", "c.xml")
	for _, job := range r.in.Jobs() {
		if (job.Hold != nil) != (job.Name == "b.xml") {
			t.Errorf("%s is held for %v", job.Name, job.Hold)
		}
	}
}

// forgetful fails as a crash would, at the first note that a mail has been copied.
type forgetful struct{ flow.Intake }

func (in forgetful) Remember(ctx context.Context, known ...flow.Known) error {
	if len(known) > 0 && strings.Contains(string(known[0].Answer), `"copied"`) {
		return errors.New("crashed")
	}
	return in.Intake.Remember(ctx, known...)
}

func TestACrashAfterACopyLeavesNoSecond(t *testing.T) {
	t.Parallel()
	const keys = "after: move\nmove_to: Done"
	r := newRig(t, imaptest.New(t, "imap_capability = IMAP4rev1 UIDPLUS"), keys)
	twice := invoice("a")
	var names []string
	for range 2 { // the second time, move_to has a mail just like it
		must(t, r.Append("INBOX", twice, monday))
		if err := r.source.Poll(t.Context(), forgetful{r.in}); err == nil {
			t.Fatal("the pass did not end at the note")
		}
		r.reload(keys)
		r.poll()
		names = append(names, "a")
		r.wantJobs(names...)
		r.wantIn("Done", names...)
		r.wantIn("INBOX")
	}
}

func restoredMailIsHeld(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: delete\nmailbox: Orders")
	a := invoice("a.xml")
	for range 2 {
		r.rebuild("Orders", monday, a)
		r.poll()
	}
	r.wantJobs("a.xml", "a.xml")
	if jobs := r.in.Jobs(); jobs[0].Hold != nil || jobs[1].Hold == nil {
		t.Errorf("the jobs are held for %v and %v, want the second held", jobs[0].Hold, jobs[1].Hold)
	}
}

func mailFiledAwayMeanwhileIsTakenOnce(t *testing.T, server *imaptest.Server) {
	const keys = "after: move\nmove_to: Done"
	r := newRig(t, server, keys)
	r.deliver(invoice("a.xml"))
	r.in.BeforeCommit = func(flow.Arrival) error {
		r.move("INBOX", "Aside")
		return nil
	}
	for range 3 {
		r.poll()
		r.now = r.now.Add(flow.Day)
		r.reload(keys)
	}
	r.in.BeforeCommit = nil
	r.move("Aside", "INBOX")
	r.poll()
	r.wantJobs("a.xml")
	r.wantIn("Done", "a.xml")
}

func anAttachedMailWithoutFilesIsTold(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: delete")
	r.deliver([]byte("From: " + supplier + "\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n" +
		"--b\r\nContent-Type: application/xml; name=a.xml\r\n\r\na\r\n" +
		"--b\r\nContent-Type: message/rfc822; name=order.eml\r\n\r\nSubject: order\r\n\r\nTen kettles, please.\r\n--b--\r\n"))
	r.poll()
	r.wantJobs("a.xml")
	if reports := r.env.Trouble.Reports(); len(reports) != 1 {
		t.Errorf("reports: %+v", reports)
	}
}

func aDeletedMailThatIsRestoredIsHeld(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: delete\n")
	original := invoice("a.xml")
	for _, subject := range []string{"Subject: ", "Subject: ", "Subject: [done] "} {
		must(t, r.Append("INBOX", []byte(strings.Replace(string(original), "Subject: ", subject, 1)), monday))
		r.poll()
	}
	if jobs := r.in.Jobs(); len(jobs) != 3 || jobs[0].Hold != nil || jobs[1].Hold == nil || jobs[2].Hold == nil {
		t.Errorf("got %+v, want all but the first held", jobs)
	}
}

func anEditedSubjectIsHeld(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: keep\nmailbox: In\n")
	original := invoice("a.xml")
	r.rebuild("In", monday, original)
	r.poll()
	edited := strings.Replace(string(original), "Subject: ", "Subject: [PAID] ", 1)
	r.rebuild("In", monday, []byte(edited))
	r.poll()
	r.wantIn("In", "[PAID] a.xml")
	if jobs := r.in.Jobs(); len(jobs) != 2 || jobs[1].Hold == nil {
		t.Errorf("got %+v, want the second held", jobs)
	}
}

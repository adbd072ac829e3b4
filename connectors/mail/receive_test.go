package mail_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"

	"github.com/waybill-flow/waybill/connectors/mail"
	"github.com/waybill-flow/waybill/connectors/mail/imaptest"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

const supplier = "billing@acme.example"

var monday = time.Date(2026, time.March, 2, 8, 0, 0, 0, time.UTC)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, what string, got []string, wanted ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(wanted))) {
		t.Fatalf("%s: got %q, want %q", what, got, wanted)
	}
}

func subjects(t *testing.T, a *imaptest.Account, folder string) (found []string) {
	t.Helper()
	mails, err := a.Mails(folder)
	if err != nil {
		t.Error(err)
	}
	for _, m := range mails {
		found = append(found, m.Envelope.Subject)
	}
	return found
}

func file(name string) flowtest.File {
	return flowtest.File{Name: name, Data: []byte("content of " + name)}
}

// invoice is a mail whose subject is the name of its attachment.
func invoice(name string) []byte { return imaptest.Compose(supplier, name, file(name)) }

// A rig is an account, and a source that reaches it over a link that can be cut.
type rig struct {
	*imaptest.Account
	t      *testing.T
	env    *flowtest.Env
	in     *flowtest.Intake
	link   *flowtest.Proxy
	source flow.Poller
	now    time.Time
}

func newRig(t *testing.T, server *imaptest.Server, keys string) *rig {
	r := &rig{Account: server.NewAccount(t), t: t, env: flowtest.NewEnv(t), in: new(flowtest.Intake), link: flowtest.NewProxy(t, server.Addr), now: monday}
	r.env.Now = func() time.Time { return r.now }
	r.reload(keys)
	return r
}

func (r *rig) reload(keys string) {
	r.source = r.env.Build(r.t, mail.Receive, r.SettingsAt(r.link.Addr)+keys).(flow.Poller)
}

func (r *rig) deliver(mails ...[]byte) {
	for _, m := range mails {
		must(r.t, r.Deliver(m))
	}
}

func (r *rig) poll() {
	r.t.Helper()
	must(r.t, r.source.Poll(r.t.Context(), r.in))
}

func (r *rig) wantJobs(names ...string) {
	r.t.Helper()
	var got []string
	for _, job := range r.in.Jobs() {
		got = append(got, job.Name)
	}
	want(r.t, "jobs", got, names...)
}

func (r *rig) wantIn(folder string, wanted ...string) {
	r.t.Helper()
	want(r.t, folder, subjects(r.t, r.Account, folder), wanted...)
}

func (r *rig) wantKeys(count int) {
	r.t.Helper()
	var keys []string
	for known := range r.in.Keys(r.t.Context()) {
		keys = append(keys, known.Key)
	}
	if len(keys) != count {
		r.t.Fatalf("the source remembers %v, want %d keys", keys, count)
	}
}

func (r *rig) wantTrouble(kind, words string) {
	r.t.Helper()
	f := r.env.Trouble.Open()[kind]
	if words == "" && f != nil || words != "" && (f == nil || !strings.Contains(f.Cause, words)) {
		r.t.Fatalf("the trouble %s is %v, want %q", kind, f, words)
	}
}

// move does as a person does who drags all the mail of a folder to another.
func (r *rig) move(from, to string) {
	_ = r.Client.Create(to, nil).Wait() // it may be there
	_, err := r.Client.Select(from, nil).Wait()
	must(r.t, err)
	_, err = r.Client.Move(imap.UIDSet{{Start: 1}}, to).Wait()
	must(r.t, err)
}

// rebuild makes a folder anew, so that it has another UIDVALIDITY.
func (r *rig) rebuild(folder string, arrived time.Time, mails ...[]byte) {
	_ = r.Client.Delete(folder).Wait() // it may not be there
	must(r.t, r.Client.Create(folder, nil).Wait())
	for _, m := range mails {
		must(r.t, r.Append(folder, m, arrived))
	}
}

func TestReceiving(t *testing.T) {
	t.Parallel()
	server := imaptest.New(t, "")
	for name, test := range map[string]func(*testing.T, *imaptest.Server){
		"one mail is one job":                   oneMailIsOneJob,
		"other mail is left alone":              otherMailIsLeftAlone,
		"kept mail is taken once":               keptMailIsTakenOnce,
		"a renumbered mailbox":                  renumberedMailbox,
		"a twin is held":                        twinIsHeld,
		"a useless mail fails":                  uselessMailFails,
		"the link is cut anywhere":              linkIsCutAnywhere,
		"the move is refused":                   moveIsRefused,
		"an unreadable mail stops no other":     unreadableMailStopsNoOther,
		"two sources want one mail":             twoSourcesWantOneMail,
		"check --connect":                       diagnoses,
		"NUL bytes stay":                        nulBytesStay,
		"a copy is held":                        aCopyIsHeld,
		"a copy in one batch is held":           aCopyInOneBatchIsHeld,
		"a second delivery is held":             aSecondDeliveryIsHeld,
		"a restored mail without an ID is held": aRestoredMailWithoutAnIDIsHeld,
		"a restored mailbox":                    restoredMailIsHeld,
		"a mail filed away meanwhile":           mailFiledAwayMeanwhileIsTakenOnce,
		"an attached mail without files":        anAttachedMailWithoutFilesIsTold,
		"a rewritten mail":                      rewrittenMailIsNotTakenAgain,
		"kept mail is handed over":              keptMailIsHandedOver,
		"a source that has gone":                mailOfAGoneSourceIsHeld,
		"sources that move to each other":       mailThatWouldGoRoundStays,
		"a mail that keeps coming back":         mailThatKeepsComingBackStays,
		"retried after a rename":                retriedAfterARename,
		"a deleted mail is kept":                aDeletedMailIsKeptWithItsJob,
		"a deleted mail is restored":            aDeletedMailThatIsRestoredIsHeld,
		"an edited subject":                     anEditedSubjectIsHeld,
	} {
		// One at a time: with handshakes for one certificate at once, the race detector faults the cache of crypto/tls.
		t.Run(name, func(t *testing.T) { test(t, server) })
	}
}

func oneMailIsOneJob(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: move\nmove_to: Erledigt ✓\ninclude: ['*.xml']")
	both := imaptest.Compose("Acme, Inc. <Billing@Acme.example>", "März\r\nX: 1", file("a.xml"), file("terms.pdf"), file("B.XML"))
	r.deliver(both)
	r.poll()
	r.wantJobs("a.xml")
	job := r.in.Jobs()[0]
	wanted := flow.Header{
		"Content-Type": "application/octet-stream", "Mail-From": supplier, "Mail-Subject": "März X: 1",
		"Mail-Date": "2027-01-04T09:30:00+01:00", "Mail-Message-Id": job.Ref, "Mail-Left-Out": "terms.pdf",
	}
	if len(job.Files) != 2 || job.Files[1].Name != "B.XML" || !maps.Equal(job.Files[1].Header, wanted) || !strings.HasSuffix(job.Ref, "@sender.example") {
		t.Fatalf("got %+v", job)
	}
	r.wantIn("INBOX")

	r.move("Erledigt ✓", "INBOX") // which is how a person asks for it again
	r.poll()
	r.wantJobs("a.xml", "a.xml")
	if hold := r.in.Jobs()[1].Hold; hold != nil {
		t.Errorf("the mail that was moved back is held for %v", hold)
	}
}

func otherMailIsLeftAlone(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: delete\nfrom: ['*@acme.example']\nsubject: '[INV]'")
	must(t, r.Deliver(imaptest.Compose(supplier, "Re: [inv] read", file("read.xml")), imap.FlagSeen))
	must(t, r.Deliver(imaptest.Compose("boss@example.com", "[INV] marked", file("x")), imap.FlagDeleted))
	r.deliver(
		imaptest.Compose(`"billing@acme.example" <x@elsewhere.example>`, "[INV] named", file("x")),
		imaptest.Compose("x@acme.example.org", "[INV] longer", file("x")),
		imaptest.Compose(supplier, "lunch", file("x")),
		[]byte("X-Nothing: here\r\n\r\nno sender\r\n"))
	r.poll()
	r.wantJobs("read.xml")
	r.wantIn("INBOX", "[INV] marked", "[INV] named", "[INV] longer", "lunch", "")
	r.wantTrouble("untaken", "")
	if left := r.in.Left(); left.Count != 5 {
		t.Errorf("left: %+v", left)
	}
}

func keptMailIsTakenOnce(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: keep")
	twice := invoice("twice")
	r.deliver(invoice("a"), twice, twice, imaptest.Compose(supplier, "hello"))
	r.poll()
	r.reload("after: keep")
	r.poll()
	r.wantJobs("a", "twice", "twice")
	mails, err := r.Mails("INBOX")
	must(t, err)
	for _, m := range mails {
		if slices.Contains(m.Flags, imap.FlagSeen) {
			t.Errorf("%s was marked as read", m.Envelope.Subject)
		}
	}

	r.move("INBOX", "Aside")
	r.poll()
	r.now = r.now.Add(29 * flow.Day)
	r.move("Aside", "INBOX")
	r.poll()
	r.wantJobs("a", "twice", "twice")

	r.move("INBOX", "Aside")
	r.poll()
	r.wantKeys(3)
	r.now = r.now.Add(31 * flow.Day)
	r.reload("after: keep")
	r.poll()
	r.wantKeys(0)
}

func renumberedMailbox(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: keep\nmailbox: Orders")
	a, b := invoice("a"), invoice("b")
	r.rebuild("Orders", monday, a, b)
	r.poll()
	// A new mail gets the UID of an old one, and the copies get other dates and one more field.
	r.rebuild("Orders", monday.Add(time.Hour), invoice("new"), append([]byte("X-Migrated: yes\r\n"), b...), a)
	r.poll()
	r.wantJobs("a", "b", "new")
	r.rebuild("Orders", monday, a, invoice("newer"))
	r.reload("after: delete\nmailbox: Orders")
	r.poll()
	r.wantJobs("a", "b", "new", "newer")
	r.wantIn("Orders")
}

func twinIsHeld(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: keep")
	a := invoice("a")
	must(t, r.Append("INBOX", a, monday))
	r.poll()
	r.move("INBOX", "Aside")
	r.deliver(a)
	r.poll()
	r.wantJobs("a", "a")
	if jobs := r.in.Jobs(); jobs[1].Hold == nil || !strings.Contains(jobs[1].Hold.Cause, jobs[0].ID) {
		t.Errorf("the second job is held for %v", jobs[1].Hold)
	}
}

func uselessMailFails(t *testing.T, server *imaptest.Server) {
	const keys = "after: delete\nfrom: " + supplier
	r := newRig(t, server, keys+"\ninclude: '*.xml'")
	cut := imaptest.Compose(supplier, "cut", file("whole.xml"), file("half.xml"))
	r.deliver(
		imaptest.Compose(supplier, "forgot"), imaptest.Compose(supplier, "outlook", file("winmail.dat")), cut[:len(cut)-20],
		imaptest.Compose(supplier, "sheets", file("a.csv"), file("b.csv")),
		imaptest.Compose(supplier, "partly", file("good.xml"), file("winmail.dat")))
	r.poll()
	r.move("INBOX", "Aside")
	r.move("Aside", "INBOX")
	r.poll()
	const failed = "mail from " + supplier
	r.wantJobs(failed, failed, failed, failed, "good.xml")
	r.wantIn("INBOX", "forgot", "outlook", "cut", "sheets")
	if reports := r.env.Trouble.Reports(); len(reports) != 1 || !strings.Contains(reports[0].Name, "partly") {
		t.Errorf("reports: %+v", reports)
	}
	keyFor := func(words string) string {
		for _, job := range r.in.Jobs() {
			if f := flow.AsFailure(job.Deferred); f != nil && f.Class == flow.Rejected && strings.Contains(f.Cause, words) {
				return job.Key
			}
		}
		t.Fatalf("no job has failed with %q: %+v", words, r.in.Jobs())
		return ""
	}
	keyFor("winmail.dat")
	keyFor("damaged")

	r.reload(keys)
	r.poll()
	if err := r.in.Fetch(t.Context(), r.source, keyFor(`"forgot" from `+supplier+" has no attachment")); flow.AsFailure(err).Class != flow.Rejected {
		t.Errorf("a retry gave %v", err)
	}
	must(t, r.in.Fetch(t.Context(), r.source, keyFor("only a.csv, b.csv")))
	r.poll()
	r.wantIn("INBOX", "forgot", "outlook", "cut")
	r.wantJobs(failed, failed, failed, "a.csv", "good.xml")
}

func linkIsCutAnywhere(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: move\nmove_to: Done\ntls: none\nfrom: "+supplier)
	var names []string
	data := bytes.Repeat([]byte("0123456789"), 100)
	// A mail of one part has no closing boundary by which a cut would show.
	for cut := int64(1); cut < 5000; cut += 131 {
		name := fmt.Sprint(cut)
		names = append(names, name)
		r.deliver(fmt.Appendf(nil, "From: %s\r\nSubject: %s\r\nContent-Type: text/csv; name=%[2]s\r\n\r\n%s", supplier, name, data))
		r.link.CutAfter(cut)
		for range 2 {
			if err := r.source.Poll(t.Context(), r.in); err != nil && errors.Is(err, flow.ErrUnavailable) {
				t.Fatalf("a cut was taken for our own trouble: %v", err)
			}
		}
	}
	flowtest.Eventually(t, "a whole pass", func() bool { return r.source.Poll(t.Context(), r.in) == nil })
	r.wantJobs(names...)
	r.wantIn("Done", names...)
	for _, job := range r.in.Jobs() {
		if !bytes.Equal(job.Data, data) {
			t.Errorf("%s has %d bytes", job.Name, len(job.Data))
		}
	}
	if staged := r.in.Staged(); staged != 0 {
		t.Errorf("%d payloads are left staged", staged)
	}
}

func moveIsRefused(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: move\nmove_to: not/allowed")
	r.deliver(invoice("a"))
	r.poll()
	r.poll()
	r.wantTrouble("cleanup", "not/allowed")
	r.wantIn("INBOX", "a")
	r.reload("after: move\nmove_to: Done")
	r.poll()
	r.wantTrouble("cleanup", "")
	r.wantJobs("a")
	r.wantIn("Done", "a")
}

func unreadableMailStopsNoOther(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: delete")
	r.deliver(invoice("spoiled"))
	stored, _ := filepath.Glob(filepath.Join(r.Maildir(), "[nc][eu][wr]", "*"))
	must(t, os.Chmod(stored[0], 0))
	r.deliver(invoice("sound"))
	for range 4 {
		if err := r.source.Poll(t.Context(), r.in); err == nil || !strings.Contains(err.Error(), "UID 1 ") {
			t.Fatalf("the pass ended with %v", err)
		}
	}
	r.wantJobs("sound")
}

func twoSourcesWantOneMail(t *testing.T, server *imaptest.Server) {
	r := newRig(t, server, "after: delete\nsubject: order")
	r.env.Address = "test/other"
	r.env.Build(t, mail.Receive, strings.Replace(r.SettingsAt(r.link.Addr), "127.0.0.1", "localhost", 1)+"after: keep\nfrom: '@acme.example'")
	r.deliver(invoice("order 1"), imaptest.Compose("x@example.com", "order 2", file("mine")))
	r.poll()
	r.wantJobs("mine")
	r.wantTrouble("untaken", "test/other wants the mail")
}

func TestServersThatLackExtensions(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		capabilities, trouble string
		remaining             []string
	}{
		{"IMAP4rev1 UIDPLUS", "", []string{"marked"}},
		{"IMAP4rev1", "UIDPLUS", []string{"marked", "a"}},
	} {
		t.Run(c.capabilities, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, imaptest.New(t, "imap_capability = "+c.capabilities), "after: move\nmove_to: not/allowed\nfrom: "+supplier)
			must(t, r.Deliver(imaptest.Compose("boss@example.com", "marked"), imap.FlagDeleted))
			r.deliver(invoice("a"))
			r.poll()
			r.wantIn("INBOX", "marked", "a")
			r.env.Trouble.Clear("cleanup")
			r.reload("after: move\nmove_to: Done\nfrom: " + supplier)
			r.poll()
			r.poll()
			r.wantJobs("a")
			r.wantIn("Done", "a")
			r.wantIn("INBOX", c.remaining...)
			r.wantTrouble("cleanup", c.trouble)
		})
	}
}

package notify

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

func TestConformance(t *testing.T) {
	const settings = "{to: ops@example.com, attach: true, attach_limit: 100MiB}"
	flowtest.Target{
		Type: Connector,
		Start: func(t *testing.T, env *flowtest.Env) flowtest.Partner {
			server := smtptest.New(t, smtptest.Options{})
			env.Site.SMTP = server.Settings()
			return flowtest.Partner{Settings: settings, Received: func() (files []flowtest.File) {
				for _, m := range server.Mails() {
					files = append(files, flowtest.File{Name: m.Attachments[0].Name, Data: m.Attachments[0].Data})
				}
				return files
			}}
		},
		At: func(_ *testing.T, env *flowtest.Env, host string, port int) string {
			env.Site.SMTP = &flow.SMTP{Host: host, Port: port, TLS: flow.SMTPNoTLS, From: "waybill@example.com"}
			return settings
		},
		Skip: map[string]string{"names": "an attachment has no folders, and its name is made printable; see TestAttachmentNames"},
	}.Run(t)
}

func build(t *testing.T, settings string) (*connector, *smtptest.Server, *flowtest.Env) {
	server, env := smtptest.New(t, smtptest.Options{}), flowtest.NewEnv(t)
	env.Site.SMTP, env.Site.ConsoleURL = server.Settings(), "http://console.example"
	return env.Build(t, Connector, settings).(*connector), server, env
}

// mailFor returns the one mail that a message makes.
func mailFor(t *testing.T, settings string, m flow.Message) smtptest.Mail {
	t.Helper()
	c, server, _ := build(t, settings)
	if _, err := c.Send(t.Context(), flowtest.Deliver(m)); err != nil {
		t.Fatal(err)
	}
	return server.Mails()[0]
}

func failed(name string) flow.Message {
	m := flowtest.Message(name, []byte("content of "+name))
	m.Flow, m.Error = "invoices", &flow.Throw{
		Step: "step-1", Connector: "invoices/acme", Class: flow.Denied, Attempts: 5,
		Cause: "permission denied writing /inbound", Hint: "Ask the partner to restore write access.",
	}
	return m
}

func TestDefaultMails(t *testing.T) {
	blue := flowtest.Message("a.xml", []byte("12345"))
	blue.Flow = "invoices"
	item := failed("orders.csv")
	item.Item, item.Error.Unknown = &flow.Item{Number: 7, Key: "A-7"}, true
	source := failed("inbox.failure-report.txt")
	source.Report = true
	job := failed("orders.csv.failure-report.txt")
	job.Report, job.Header = true, flow.Header{flow.SummaryHeader: "4,990 succeeded, 10 failed", flow.ReportHeader: "orders.csv"}
	job.Payload = flowtest.Bytes([]byte("orders.csv finished with errors.\n\nrow 7 was refused\n"))

	for subject, c := range map[string]struct {
		m    flow.Message
		want []string
	}{
		"invoices: a.xml": {blue, []string{"a.xml has passed through invoices", "5 B"}},
		"[FAILED] invoices/acme: a.xml not delivered": {failed("a.xml"), []string{
			"a.xml failed at invoices/acme", "permission denied writing /inbound (denied, 5 attempts)", "restore write access", "waybill retry step-1"}},
		"[FAILED] invoices/acme: orders.csv (item 7, A-7) not confirmed":                  {item, []string{"may have it all the same"}},
		"[FAILED] invoices/acme: cannot take files":                                       {source, []string{"permission denied"}},
		"[FAILED] invoices: orders.csv finished with errors (4,990 succeeded, 10 failed)": {job, []string{"row 7 was refused", "waybill retry " + job.Job}},
	} {
		got := mailFor(t, "{to: ops@example.com, cc: 'Zoë <boss@example.com>'}", c.m)
		if got.Subject != subject || len(got.To) != 2 || len(got.Attachments) > 0 || got.Header.Get("Message-Id") != "<"+c.m.Step+"@example.com>" {
			t.Errorf("got %q to %v, want %q", got.Subject, got.To, subject)
		}
		wantText(t, got.Text, append(c.want, "waybill show "+c.m.Job, "http://console.example/jobs/"+c.m.Job)...)
	}
}

func TestOwnSubjectAndBody(t *testing.T) {
	got := mailFor(t, `{to: ops@example.com, subject: "{{.Name}} did not reach {{.Error.Connector}}", body: "Dear ops,\n{{.Name}}: {{.Error.Cause}}"}`, failed("<i>.xml"))
	if got.Subject != "<i>.xml did not reach invoices/acme" || got.Text != "Dear ops,\n<i>.xml: permission denied writing /inbound\n" {
		t.Errorf("got %q and %q", got.Subject, got.Text)
	}
	wantText(t, got.HTML, "Dear ops,<br>&lt;i&gt;.xml")
}

func TestAttachmentNames(t *testing.T) {
	for _, name := range append(flowtest.AwkwardNames(), strings.Repeat("請", 83)) {
		got := mailFor(t, "{to: ops@example.com, attach: true}", failed(`../up\`+name))
		if a := got.Attachments[0]; a.Name != flow.Line(name) || bytes.Contains(got.Raw, []byte("\nX-Break")) {
			t.Errorf("%q arrived as %q", name, a.Name)
		}
	}
}

func TestFileOverTheLimitIsLeftOut(t *testing.T) {
	for size, attached := range map[int64]int{2048: 1, 2049: 0} {
		got := mailFor(t, "{to: ops@example.com, attach: true, attach_limit: 2KiB, body: hello}", flowtest.MessageOf("a.bin", flowtest.Large(size)))
		if len(got.Attachments) != attached || strings.Contains(got.Text, "a.bin is not attached") != (attached == 0) {
			t.Errorf("%d bytes: %d attachments, and\n%s", size, len(got.Attachments), got.Text)
		}
	}
}

// mixedRecipients refuses gone for good, and busy once.
func mixedRecipients() smtptest.Script {
	var asked atomic.Bool
	return func(_ smtptest.Stage, to string) error {
		if to == "gone@example.com" {
			return smtptest.Reply(550, "no such user")
		} else if to == "busy@example.com" && !asked.Swap(true) {
			return smtptest.Reply(451, "later")
		}
		return nil
	}
}

const threeRecipients = "{to: [a@example.com, gone@example.com], cc: busy@example.com}"

func TestRetryGoesOnlyToThoseWithoutTheMail(t *testing.T) {
	c, server, env := build(t, threeRecipients)
	server.Script(mixedRecipients())
	step := flowtest.NewStep(failed("a.xml"))
	_, err := c.Send(t.Context(), step.Delivery())
	wantFailure(t, flow.AsFailure(err), flow.Temporary, "451 later")
	receipt, err := env.Build(t, Connector, threeRecipients).(flow.Target).Send(t.Context(), step.Delivery())
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, receipt.Summary, "mailed to a@example.com, busy@example.com", "gone@example.com: 550 no such user")
	if mails := server.Mails(); len(mails) != 2 || !slices.Equal(mails[1].To, []string{"busy@example.com"}) {
		t.Errorf("mails %v", mails)
	}
	if reports := env.Trouble.Reports(); len(reports) != 1 || reports[0].Name != "gone@example.com" {
		t.Errorf("reports %v", reports)
	}
}

func steps(n int) (deliveries func() []flow.Delivery) {
	var steps []*flowtest.Step
	for i := range n {
		steps = append(steps, flowtest.NewStep(failed(fmt.Sprintf("inv-%03d.xml", i))))
	}
	return func() (ds []flow.Delivery) {
		for _, step := range steps {
			ds = append(ds, step.Delivery())
		}
		return ds
	}
}

func TestDigestAccountsForEveryMessage(t *testing.T) {
	c, server, _ := build(t, threeRecipients)
	server.Script(mixedRecipients())
	deliveries := steps(200)
	if errs := c.SendDigest(t.Context(), deliveries()); len(errs) != 200 || slices.Contains(errs, nil) {
		t.Fatalf("a recipient is still owed the digest, but got %v", errs[0])
	}
	if errs := slices.Compact(c.SendDigest(t.Context(), deliveries())); len(errs) != 1 || errs[0] != nil {
		t.Fatal(errs)
	}
	mails := server.Mails()
	if len(mails) != 2 || fmt.Sprint(mails[0].To, mails[1].To) != "[a@example.com] [busy@example.com]" || mails[0].Header.Get("Message-Id") != mails[1].Header.Get("Message-Id") {
		t.Fatalf("%d mails", len(mails))
	}
	wantText(t, mails[0].Subject+mails[0].Text, "[FAILED] invoices/acme: 200 more files", "inv-009.xml, … and 190 more", "5 attempts each", "--connector acme --status failed")
	for _, d := range deliveries() {
		wantText(t, string(mails[0].Attachments[0].Data), d.Name, d.Job)
	}
}

func TestDigestCarriesEveryAttachment(t *testing.T) {
	c, server, _ := build(t, `{to: ops@example.com, attach: true, attach_limit: 1KiB, subject: "{{.Header.Order}}"}`)
	ds := steps(7)()
	for i := range ds {
		ds[i].Payload, ds[i].Header = flowtest.Large(500), flow.Header{"Order": "7"}
	}
	ds[1].Header, ds[2].Payload, ds[6].Payload = nil, flowtest.Large(5000), flowtest.Damaged(flowtest.Large(10))
	for i, err := range c.SendDigest(t.Context(), ds) {
		if (err != nil) != (i == 1 || i == 6) {
			t.Errorf("message %d: %v", i, err)
		}
	}
	var names []string
	for _, m := range server.Mails() {
		for _, a := range m.Attachments {
			names = append(names, a.Name)
		}
	}
	if want := []string{"inv-000.xml", "inv-003.xml", "digest.txt", "inv-004.xml", "inv-005.xml", "digest.txt"}; !slices.Equal(names, want) {
		t.Errorf("attached %v, want %v", names, want)
	}
	wantText(t, server.Mails()[0].Text, "Not attached, for being over 1.0 KiB: 1 file")
}

func TestSettings(t *testing.T) {
	site := flow.Site{SMTP: &flow.SMTP{}}
	decoded, err := config.DecodeSettings(Connector, []byte("{to: 'Ann <a@example.com>, b@example.com'}"), "", site)
	if err != nil {
		t.Fatal(err)
	}
	if traits := decoded.(flow.Traiter).Traits(); traits.Burst != (flow.Burst{Count: 10, Window: 5 * time.Minute, Every: time.Minute}) || fmt.Sprint(traits.Tells) != "[a@example.com b@example.com]" {
		t.Errorf("traits %+v", traits)
	}
	for text, want := range map[string]string{"{to: ops}": "not a mail address", "{to: []}": "to ", "{to: a@example.com, cc: \"b@example.com\\nBcc: c@example.com\"}": "not a mail address"} {
		_, err := config.DecodeSettings(Connector, []byte(text), "", site)
		wantText(t, fmt.Sprint(err), want)
	}
	_, err = config.DecodeSettings(Connector, []byte("{to: a@example.com}"), "", flow.Site{})
	wantText(t, fmt.Sprint(err), "add smtp:")
}

package alerts

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestFirstMail(t *testing.T) {
	r := newRig(t)
	r.wantIdle()
	r.notify(throws(acme, 1041, 1052)...)
	r.pass(9 * time.Second)
	r.take()
	r.pass(time.Second)
	text := r.take("[FAILED] invoices/acme: 12 files not delivered")[0].Text
	want := `12 files could not be delivered to invoices/acme since 09:14 UTC.
They are kept. No more automatic attempts will be made.

Cause   permission denied writing /inbound (denied, 5 attempts each)
Fix     Ask the partner to restore write access. Then run:
        waybill retry --flow invoices --connector acme --status failed --class denied --incident ID
Files   inv-1041.xml, inv-1042.xml, inv-1043.xml, inv-1044.xml, inv-1045.xml, inv-1046.xml, inv-1047.xml, inv-1048.xml, inv-1049.xml, inv-1050.xml, … and 2 more
Open    http://console.example/jobs?class=denied&connector=acme&flow=invoices&incident=ID&status=failed
`
	want = strings.ReplaceAll(want, "ID", r.incidents()[0].ID)
	if !strings.HasPrefix(text, want) {
		t.Errorf("got\n%s\nwant\n%s", text, want)
	}
	r.wantRest()
}

func TestOneFileGetsItsOwnCommands(t *testing.T) {
	r := newRig(t, func(c *config.Config) { c.Secrets = []flow.Hidden{{Value: "hunter2"}} })
	n := thrown(acme, 1)
	n.Name, n.Failure = "a\r\n\xff<b>.xml", flow.Failure{Class: flow.Expired, Cause: "bad key hunter2", Unknown: true}
	r.notify(n)
	r.pass(time.Minute)
	m := r.take("[FAILED] invoices/acme: 1 file not confirmed")[0]
	r.wantText(m.Text, `a\r\n\xff<b>.xml went to`, "bad key ***", "may have it all the same", "waybill retry step-acme-1 --force", "waybill show job-1", "/jobs/job-1")
	r.wantText(m.HTML, "&lt;b&gt;.xml")
}

func TestCommandsNameTheFlowFile(t *testing.T) {
	r := newRig(t, func(c *config.Config) { c.Site.FlowFile = "/etc/my flows.yaml" })
	r.notify(thrown(acme, 1))
	r.pass(time.Minute)
	const file = " -c '/etc/my flows.yaml'\n"
	r.wantText(r.take("[FAILED] invoices/acme: 1 file not delivered")[0].Text,
		"waybill retry step-acme-1"+file, "waybill show job-1"+file, "waybill alerts silence invoices/acme 2h"+file)
}

func TestEachCauseHasItsMend(t *testing.T) {
	r := newRig(t)
	for i, hint := range []string{"Mend A.", "Mend B.", "Mend A.", "Mend C."} {
		n := thrown(acme, i+1)
		n.Failure.Cause, n.Failure.Hint = n.Name, hint
		r.notify(n)
	}
	r.pass(time.Minute)
	r.wantText(r.take("[FAILED] invoices/acme: 4 files not delivered")[0].Text, "Fix     Mend A.\n        Mend B.\n        Mend C. Then run:")
}

func TestBurstMakesOneThread(t *testing.T) {
	r := newRig(t)
	for first := 1; first < 1000; first += 100 {
		r.notify(throws(acme, first, first+99)...)
		r.pass(6 * time.Second)
	}
	r.restart()
	r.pass(time.Hour)
	r.notify(mended(record.Succeeded, throws(acme, 1, 999)...)...)
	r.pass(time.Hour)
	if i := r.incidents(); len(i) != 1 || i[0].Total != 1000 || i[0].Summary != "1 file not delivered" || fmt.Sprint(i[0].Names) != "[inv-1000.xml]" {
		t.Errorf("incidents %+v", i)
	}
	r.notify(mended(record.Canceled, thrown(acme, 1000))...)
	r.pass(3 * flow.Day)
	mails := r.take("[FAILED] invoices/acme: 200 files not delivered", "[FAILED] invoices/acme: 800 more files not delivered",
		"[RESOLVED] invoices/acme: 1,000 failed files (999 delivered, 1 canceled)")
	for _, m := range mails[1:] {
		if first := mails[0].Header.Get("Message-Id"); m.Header.Get("In-Reply-To") != first || m.Header.Get("References") != first || m.Header.Get("Message-Id") == first {
			t.Errorf("not in the thread of %s: %v", first, m.Header.Map())
		}
	}
	if date, _ := mails[1].Header.Date(); !date.Equal(monday.Add(310 * time.Second)) {
		t.Errorf("the second mail is of %s", date)
	}
	r.wantIdle()
}

func TestCausesThatDifferOnlyInNumbersAreOneIncident(t *testing.T) {
	r := newRig(t)
	notices := append(throws(acme, 1, 7), thrown(bank, 1))
	for i := range 6 {
		notices[i].Failure.Cause = fmt.Sprint("cause ", max(i, 1))
	}
	notices[6].Failure.Class = flow.Rejected
	r.notify(notices...)
	r.pass(time.Minute)
	mails := r.take("[FAILED] invoices/acme: 6 files not delivered", "[FAILED] invoices/acme: 1 file not delivered", "[FAILED] payments/bank: 1 file not delivered")
	r.wantText(mails[0].Text, "cause 1 (2 times)", "cause 3", "cause 5 (inv-6.xml)")
}

func TestFailureMendedBeforeItsMailIsTold(t *testing.T) {
	r := newRig(t)
	r.notify(thrown(acme, 1))
	r.notify(mended(record.Succeeded, thrown(acme, 1))...)
	r.pass(time.Hour)
	r.wantText(r.take("[WARNING] invoices/acme: 1 file failed (over already)")[0].Text, "has been delivered", "inv-1.xml", "permission denied")
}

func TestThrowingAgain(t *testing.T) {
	r := newRig(t)
	r.notify(thrown(acme, 1), thrown(acme, 1))
	r.pass(time.Hour)
	r.take("[FAILED] invoices/acme: 1 file not delivered")
	r.notify(thrown(acme, 1))
	r.pass(time.Hour)
	r.take("[FAILED] invoices/acme: 1 file not delivered after a retry")

	other := thrown(acme, 1)
	other.Failure.Class = flow.Unreachable
	r.notify(other)
	r.pass(time.Hour)
	r.take("[FAILED] invoices/acme: 1 file not delivered after a retry") // and nothing is called resolved
	r.notify(mended(record.Succeeded, other)...)
	r.pass(time.Hour)
	r.take("[RESOLVED] invoices/acme: 1 failed file delivered")
}

func TestFlappingMakesNoStorm(t *testing.T) {
	r := newRig(t)
	for range 60 {
		r.notify(condition(record.NoticeRaised, "", record.ConditionDisk, "4% free"))
		r.pass(30 * time.Second)
		r.notify(condition(record.NoticeCleared, "", record.ConditionDisk, ""))
		r.pass(30 * time.Second)
	}
	r.pass(time.Hour)
	mails := r.server.Mails()
	if last := mails[len(mails)-1].Subject; len(mails) > 3+12 || !strings.HasSuffix(last, "(over already)") {
		t.Errorf("%d mails in an hour, the last %q", len(mails), last)
	}
}

func TestConditionRemindsUntilItClears(t *testing.T) {
	r := newRig(t)
	r.notify(condition(record.NoticeCleared, acme, record.ConditionSlow, ""), condition(record.NoticeRaised, acme, record.ConditionSlow, "3 files"))
	r.pass(time.Hour)
	r.take("[WARNING] invoices/acme: files are taking too long")
	r.restart()
	r.notify(condition(record.NoticeRaised, acme, record.ConditionSlow, "7 files"))
	r.pass(8 * time.Hour)
	mails := r.take("[WARNING] invoices/acme: files are taking too long (still, after 4h)", "[WARNING] invoices/acme: files are taking too long (still, after 8h)")
	r.wantText(mails[0].Text, "7 files", "waybill jobs --flow invoices --connector acme")
	r.notify(condition(record.NoticeCleared, acme, record.ConditionSlow, ""))
	r.pass(time.Hour)
	r.wantText(r.take("[RESOLVED] invoices/acme: no files are late any more")[0].Text, "9h, from 09:14 UTC to 18:14 UTC")
	r.wantIdle()
}

func TestSourceThatCannotPoll(t *testing.T) {
	r := newRig(t)
	n := thrown(inbox, 1)
	n.Via = record.ViaPoll
	r.notify(n)
	r.pass(5 * time.Hour)
	r.notify(mended(record.Succeeded, n)...)
	r.pass(time.Minute)
	mails := r.take("[FAILED] invoices/inbox: cannot look for files", "[FAILED] invoices/inbox: cannot look for files (still, after 4h)", "[RESOLVED] invoices/inbox: looking for files again")
	if text := mails[0].Text; strings.Contains(text, n.Name) || strings.Contains(text, "retry") {
		t.Errorf("worded as a file:\n%s", text)
	}
}

func TestConditionEndsWithItsConnector(t *testing.T) {
	r := newRig(t)
	r.notify(condition(record.NoticeRaised, bank, "quota", "nearly used up"), condition(record.NoticeRaised, bank, record.ConditionParked, "2 steps"))
	r.pass(time.Minute)
	r.take("[WARNING] payments/bank: quota trouble", "[WARNING] payments/bank: files wait at a connector that is gone")
	r.reload(func(c *config.Config) { c.Nodes = c.Nodes[:2] })
	r.pass(time.Minute)
	r.wantText(r.take("[RESOLVED] payments/bank: alert closed: quota trouble")[0].Text, "no longer in the flow file")
}

func TestReports(t *testing.T) {
	r := newRig(t)
	report := condition(record.NoticeReported, inbox, "refused", "bad signature")
	for range 30 {
		r.notify(report)
		r.pass(4 * time.Second)
	}
	r.pass(59 * time.Minute)
	r.take("[WARNING] invoices/inbox: 3 refused inbound messages", "[WARNING] invoices/inbox: 27 more refused inbound messages")
	r.restart()
	r.pass(time.Hour)
	r.wantText(r.take("[RESOLVED] invoices/inbox: no more refused inbound messages")[0].Text, "since 09:15", "30 refused inbound messages", "bad signature")
	if i := r.incidents(); len(i) != 1 || i[0].Open() {
		t.Errorf("incidents %+v", i)
	}
	r.wantIdle()
}

func TestSilence(t *testing.T) {
	r := newRig(t)
	if _, err := r.Silence(t.Context(), "invoices/acmee", time.Hour, "ann"); !errors.Is(err, ErrBadSilence) {
		t.Errorf("silencing a typo: %v", err)
	}
	_, err := r.Silence(t.Context(), acme, 2*time.Hour, "ann")
	r.must(err)
	r.notify(append(throws(acme, 1, 3), thrown(bank, 1), condition(record.NoticeRaised, acme, record.ConditionSlow, "3 files"))...)
	r.pass(time.Hour)
	r.notify(thrown(acme, 4), condition(record.NoticeCleared, acme, record.ConditionSlow, ""))
	r.must(r.Flush(t.Context()))
	r.restart()
	r.pass(59 * time.Minute)
	r.take("[FAILED] payments/bank: 1 file not delivered")
	if i := r.incidents()[0]; i.Connector != acme || i.Silence == nil || i.Silence.By != "ann" {
		t.Errorf("incident %+v", i)
	}
	r.pass(time.Minute)
	for _, m := range r.take("[FAILED] invoices/acme: 4 files not delivered", "[WARNING] invoices/acme: files are taking too long (over already)") {
		r.wantText(m.Text, "silenced, from 09:14 UTC to 11:14 UTC, by ann")
	}

	_, err = r.Silence(t.Context(), acme, flow.Day, "ann")
	r.must(err)
	r.notify(thrown(acme, 5))
	r.pass(time.Hour)
	_, err = r.Silence(t.Context(), acme, 0, "ann")
	r.must(err)
	r.work()
	r.take("[FAILED] invoices/acme: 1 more file not delivered")
}

func TestWithoutSinksIncidentsAreKept(t *testing.T) {
	r := newRig(t, func(c *config.Config) { c.Alerts = nil })
	r.notify(thrown(acme, 1), condition(record.NoticeRaised, "", record.ConditionDisk, "4% free"))
	r.pass(time.Minute)
	r.take()
	if i := r.incidents(); len(i) != 2 || i[0].Class != flow.Denied || r.outbox().Pending != 0 || len(r.Test(t.Context())) != 0 {
		t.Errorf("incidents %+v", i)
	}
	r.wantRest()
}

func TestEachFileIsCountedOnce(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
			var failed []record.Notice
			total := 0
			for range 100 {
				switch random.IntN(8) {
				case 0, 1, 2:
					more := throws([]flow.Address{acme, bank}[random.IntN(2)], total+1, total+1+random.IntN(15))
					failed, total = append(failed, more...), total+len(more)
					r.notify(more...)
				case 3, 4, 5:
					n := min(random.IntN(40), len(failed))
					r.notify(mended(record.Succeeded, failed[:n]...)...)
					failed = failed[n:]
				case 6:
					r.restart()
				case 7:
					_, err := r.Silence(t.Context(), acme, time.Duration(random.IntN(10))*time.Minute, "")
					r.must(err)
					r.work()
				}
				r.pass(time.Duration(random.IntN(1<<random.IntN(10))) * time.Second)
			}
			r.notify(mended(record.Canceled, failed...)...)
			r.pass(time.Hour)

			sent, err := r.Sent(t.Context(), 0, 1000)
			r.must(err)
			counted, named := 0, map[string]bool{}
			for _, e := range sent {
				counted += e.Alert.Count
			}
			told := 0
			for _, m := range r.server.Mails() {
				told++
				if len(m.Attachments) > 0 {
					m.Text = string(m.Attachments[0].Data)
					told += strings.Count(m.Text, "=== ") - 1
				}
				for word := range strings.FieldsFuncSeq(m.Text, func(r rune) bool { return strings.ContainsRune(" ,\n", r) }) {
					if strings.HasPrefix(word, "inv-") && named[word] {
						t.Errorf("%s is named twice", word)
					}
					named[word] = true
				}
			}
			if counted != total || len(sent) != told {
				t.Errorf("%d files counted in %d alerts, of which %d were mailed; want %d files", counted, len(sent), told, total)
			}
			for _, i := range r.incidents() {
				if i.Open() {
					t.Errorf("still open: %+v", i)
				}
			}
			r.wantIdle()
		})
	}
}

func TestRetention(t *testing.T) {
	r := newRig(t, func(c *config.Config) { c.Alerts.RemindEvery = 0 })
	r.notify(append(mended(record.Succeeded, thrown(acme, 1)), thrown(bank, 1), thrown(acme, 2))...)
	r.notify(mended(record.Succeeded, thrown(acme, 2))...)
	r.pass(time.Minute)
	first, err := r.Sent(t.Context(), 0, 1)
	r.must(err)
	second, err := r.Sent(t.Context(), first[0].Seq, 10)
	r.must(err)
	if len(second) != 1 || second[0].Sent.IsZero() || second[0].To[0] != "admin@example.com" {
		t.Errorf("second page %+v", second)
	}
	r.pass(31 * flow.Day)
	r.work()
	sent, err := r.Sent(t.Context(), 0, 10)
	r.must(err)
	incidents, err := r.Incidents(t.Context(), 100*flow.Day)
	r.must(err)
	if len(sent) != 0 || len(incidents) != 1 || incidents[0].Connector != bank {
		t.Errorf("left: %+v and %+v", sent, incidents)
	}
}

func TestShortRetentionLetsNoAlertsPileUp(t *testing.T) {
	r := newRig(t, func(cfg *config.Config) { cfg.Retention = time.Minute })
	r.notify(thrown(acme, 1))
	r.pass(30 * time.Second)
	for _, want := range []int{1, 0} {
		r.work()
		sent, err := r.Sent(t.Context(), 0, 10)
		r.must(err)
		if len(sent) != want {
			t.Errorf("%d alerts are kept, not %d", len(sent), want)
		}
		r.pass(time.Minute)
	}
}

func BenchmarkThrows(b *testing.B) {
	st := openStore(b, b.TempDir(), time.Now)
	defer st.Close()
	sink := New(&config.Config{}, st, Options{})
	if err := st.Notify(b.Context(), throws(acme, 1, b.N)...); err != nil {
		b.Fatal(err)
	}
	b.ResetTimer()
	if err := sink.Flush(b.Context()); err != nil {
		b.Fatal(err)
	}
}

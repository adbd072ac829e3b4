package alerts

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/files"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

const (
	inbox flow.Address = "invoices/inbox"
	acme  flow.Address = "invoices/acme"
	bank  flow.Address = "payments/bank"
)

// monday is when every test begins.
var monday = time.Date(2027, 3, 1, 9, 14, 0, 0, time.UTC)

// A rig is a sink on a real store and a real mail server, driven as the engine does on a virtual clock.
type rig struct {
	*testing.T
	*Sink
	cfg    *config.Config
	server *smtptest.Server
	dir    string
	clock  atomic.Int64
	next   time.Time
	read   int // mails that take has returned
}

func newRig(t *testing.T, changes ...func(*config.Config)) *rig {
	t.Parallel()
	r := &rig{T: t, server: smtptest.New(t, smtptest.Options{}), dir: t.TempDir()}
	r.clock.Store(monday.UnixNano())
	r.cfg = &config.Config{
		Site:      flow.Site{ConsoleURL: "http://console.example", Timezone: time.UTC, SMTP: r.server.Settings()},
		Retention: 30 * flow.Day,
		Alerts:    &config.Alerts{To: []string{"admin@example.com"}, GroupWait: 10 * time.Second, GroupInterval: 5 * time.Minute, RemindEvery: 4 * time.Hour},
	}
	for _, at := range []flow.Address{inbox, acme, bank} {
		r.cfg.Nodes = append(r.cfg.Nodes, &config.Node{Address: at, Type: flow.Type{Role: flow.RoleTarget}, Rule: rules.Rule{Alerts: true}, Enabled: true})
	}
	r.cfg.Node(inbox).Type.Role = flow.RoleSource
	r.cfg.Node(inbox).Type.Troubles = append(files.Troubles(),
		flow.TroubleKind{Name: "refused", Noun: "refused inbound message"},
		flow.TroubleKind{Name: "login", Noun: "refused login"})
	for _, change := range changes {
		change(r.cfg)
	}
	r.restart()
	t.Cleanup(func() { r.store.Close() })
	return r
}

func (r *rig) time() time.Time { return time.Unix(0, r.clock.Load()).UTC() }

// restart keeps nothing but the data folder.
func (r *rig) restart() {
	if r.Sink != nil {
		r.must(r.store.Close())
	}
	r.Sink = New(r.cfg, openStore(r.T, r.dir, r.time), Options{Now: r.time})
	r.work()
}

func openStore(t testing.TB, dir string, now func() time.Time) *store.Store {
	st, err := store.Open(t.Context(), store.Options{Dir: dir, Now: now, Scratch: true})
	if err != nil {
		t.Fatal(err)
	}
	return st
}

// reload hands over a changed copy, as the engine would.
func (r *rig) reload(change func(*config.Config)) {
	cfg, alerts := *r.cfg, *r.cfg.Alerts
	cfg.Alerts, cfg.Nodes = &alerts, slices.Clone(cfg.Nodes)
	change(&cfg)
	r.cfg = &cfg
	r.Reload(r.cfg)
	r.work()
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) work() { r.next = r.Work(r.Context()) }

// pass lets time go by, calling Work only when it asked to be called.
func (r *rig) pass(d time.Duration) {
	r.Helper()
	end := r.time().Add(d)
	for spins := 0; !r.next.IsZero() && !r.next.After(end); {
		if r.next.After(r.time()) {
			r.clock.Store(r.next.UnixNano())
			spins = 0
		} else {
			spins++
		}
		if spins > 100 {
			r.Fatal("Work keeps asking to be called at once")
		}
		r.work()
	}
	r.clock.Store(end.UnixNano())
}

func (r *rig) notify(notices ...record.Notice) {
	r.Helper()
	r.must(r.store.Notify(r.Context(), notices...))
	r.work()
}

func thrown(at flow.Address, n int) record.Notice {
	return record.Notice{
		Type: record.NoticeThrown, Connector: at, Via: record.ViaNext, State: record.Failed, Attempts: 5,
		Name: fmt.Sprintf("inv-%d.xml", n), Job: fmt.Sprint("job-", n), Step: fmt.Sprint("step-", at.Name(), "-", n),
		Failure: flow.Failure{Class: flow.Denied, Cause: "permission denied writing /inbound", Hint: "Ask the partner to restore write access."},
	}
}

// throws returns those of the files from first to last.
func throws(at flow.Address, first, last int) []record.Notice {
	var notices []record.Notice
	for n := first; n <= last; n++ {
		notices = append(notices, thrown(at, n))
	}
	return notices
}

func mended(state record.StepState, notices ...record.Notice) []record.Notice {
	notices = slices.Clone(notices)
	for i := range notices {
		notices[i].Type, notices[i].State, notices[i].Failure = record.NoticeMended, state, flow.Failure{}
	}
	return notices
}

func condition(t record.NoticeType, at flow.Address, kind, cause string) record.Notice {
	return record.Notice{Type: t, Connector: at, Kind: kind, Failure: flow.Failure{Class: flow.Temporary, Cause: cause}}
}

// take returns the mails since the last call, which must have these subjects.
func (r *rig) take(subjects ...string) []smtptest.Mail {
	r.Helper()
	return r.match(r.server.Mails()[r.read:], subjects)
}

// takeInAnyOrder is take for mails that fall due at the same moment. It sorts them by subject.
func (r *rig) takeInAnyOrder(subjects ...string) []smtptest.Mail {
	r.Helper()
	mails := slices.Clone(r.server.Mails()[r.read:])
	slices.SortFunc(mails, func(a, b smtptest.Mail) int { return strings.Compare(a.Subject, b.Subject) })
	return r.match(mails, subjects)
}

func (r *rig) match(mails []smtptest.Mail, subjects []string) []smtptest.Mail {
	r.Helper()
	r.read += len(mails)
	var got []string
	for _, m := range mails {
		got = append(got, m.Subject)
	}
	if !slices.Equal(got, subjects) {
		r.Fatalf("at %s got the mails\n%q, want\n%q", r.time().Format(time.Stamp), got, subjects)
	}
	return mails
}

func (r *rig) wantText(text string, words ...string) {
	r.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			r.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

func (r *rig) wantIdle() {
	r.Helper()
	if !r.next.IsZero() {
		r.Errorf("Work asks to be called at %s with nothing to do", r.next)
	}
}

// wantRest is wantIdle while files are failed, whose partner is looked for now and then.
func (r *rig) wantRest() {
	r.Helper()
	if r.next.Sub(r.time()) < time.Minute {
		r.Errorf("Work asks to be called at %s with nothing to do", r.next)
	}
}

func (r *rig) incidents() []Incident {
	r.Helper()
	incidents, err := r.Incidents(r.Context(), flow.Day)
	r.must(err)
	return incidents
}

func (r *rig) outbox() Outbox {
	r.Helper()
	outbox, err := r.Outbox(r.Context())
	r.must(err)
	return outbox
}

// mailDown makes the server hang up on everybody, until its script is removed.
func (r *rig) mailDown() {
	r.server.Script(func(smtptest.Stage, string) error { return smtptest.ErrHangUp })
}

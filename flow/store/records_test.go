package store_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
)

var newYear = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// records is a store whose clock and steps a test moves by hand.
type records struct {
	*store.Store
	t       *testing.T
	elapsed atomic.Int64
}

func onBothDatabases(t *testing.T, test func(*testing.T, *records)) {
	for _, name := range []string{"sqlite", "postgres"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &records{t: t}
			opts := store.Options{Now: func() time.Time { return newYear.Add(time.Duration(r.elapsed.Load())) }}
			if name == "postgres" {
				opts.URL = pgtest.New(t).URL
			}
			r.Store = open(t, opts)
			test(t, r)
		})
	}
}

func (r *records) pass(d time.Duration) { r.elapsed.Add(int64(d)) }

// arrive makes a job with one step at f/out for each name. The first is the job's.
func (r *records) arrive(key string, names ...string) flow.Accepted {
	a := store.Arrival{Origin: store.Origin{Source: "f/in", Key: key}, To: []flow.Address{"f/out"}, Via: record.ViaNext}
	for _, name := range names {
		a.Files = append(a.Files, store.File{Name: name, Payload: must(r.Stage(strings.NewReader("12345")))})
	}
	return must(r.Accept(ctx, a))
}

func (r *records) set(job string, state record.StepState) {
	var ids []string
	for step, err := range r.Steps(ctx, store.Filter{Job: job}) {
		ids = append(ids, must(step, err).ID)
	}
	must(0, r.Change(ctx, ids, func(_ rules.Machine, s *record.Step) rules.Changes {
		s.State, s.Failure = state, &flow.Failure{Class: flow.Denied, Cause: "no"}
		return rules.Changes{}
	}))
}

func (r *records) list(f store.Filter) (list []record.Delivery) {
	for d, err := range r.Deliveries(ctx, store.DeliveryFilter{Filter: f, PageLength: 7}) {
		list = append(list, must(d, err))
	}
	return list
}

func (r *records) total(f store.Filter, at flow.Address) store.Total {
	if total := must(r.Totals(ctx, f))[at]; total != nil {
		return *total
	}
	return store.Total{}
}

func (r *records) verify() {
	r.t.Helper()
	if audit := must(r.Verify(ctx)); audit.FaultCount > 0 {
		r.t.Errorf("verify finds %q", audit.Faults)
	}
}

func TestTotalsAndDeliveriesAgreeInEveryPeriod(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *records) {
		type ending struct {
			job             string
			state           record.StepState
			received, ended time.Time
		}
		states := []record.StepState{record.Succeeded, record.Failed, record.Queued, record.Canceled, record.Succeeded}
		var all []*ending
		for i := range 30 {
			e := &ending{job: r.arrive("", fmt.Sprint(i)).Job, state: states[i%len(states)], received: r.Now()}
			r.pass(4 * time.Minute)
			r.set(e.job, e.state)
			e.ended, all = r.Now(), append(all, e)
		}
		// A failure that is mended leaves its period.
		r.set(all[1].job, record.Succeeded)
		all[1].state, all[1].ended = record.Succeeded, r.Now()

		minutes := []time.Duration{0, 8, 15, 16, 44, 60, 120, 500}
		for i, from := range minutes {
			for _, to := range minutes[i:] {
				f := store.Filter{Since: newYear.Add(from * time.Minute), Until: newYear.Add(to * time.Minute)}
				within := func(at time.Time) bool { return !at.Before(f.Since) && !at.After(f.Until) }
				var jobs, listed []string
				var received int64
				want := map[record.StepState]int64{}
				for _, e := range slices.Backward(all) {
					waits := e.state == record.Queued && !e.received.After(f.Until) && !f.Since.After(r.Now())
					if waits || e.state != record.Queued && within(e.ended) {
						jobs = append(jobs, e.job)
						want[e.state]++
					}
					if within(e.received) {
						received++
					}
				}
				for _, d := range r.list(f) {
					listed = append(listed, d.Job)
				}
				if !slices.Equal(listed, jobs) {
					t.Errorf("minutes %d to %d list %v, want %v", from, to, listed, jobs)
				}
				got := r.total(f, "f/out")
				if got.Succeeded != want[record.Succeeded] || got.Failed != want[record.Failed] || got.Canceled != want[record.Canceled] ||
					got.Waiting != want[record.Queued] || got.Bytes != 5*got.Succeeded || r.total(f, "f/in").Received != received {
					t.Errorf("minutes %d to %d sum up to %+v, want %v and %d received", from, to, got, want, received)
				}
			}
		}
		if got := r.total(store.Filter{}, "f/out").LongestMillis; got != (116 * time.Minute).Milliseconds() {
			t.Errorf("the longest took %d ms", got)
		}

		r.pass(time.Hour)
		must(r.Purge(ctx, r.Now()))
		if got := r.total(store.Filter{}, "f/out"); got.Succeeded+got.Canceled != 0 || got.Failed != 5 || r.total(store.Filter{}, "f/in").Received != 11 {
			t.Errorf("after retention the total is %+v", got)
		}
	})
}

func TestSearchPagesThroughScatteredNames(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *records) {
		var jobs, names []string
		for i := range 30 {
			name := fmt.Sprint("acme invoice ", i)
			switch i % 3 {
			case 0:
				jobs, names = append(jobs, r.arrive("", name).Job), append(names, name)
			case 1:
				jobs, names = append(jobs, r.arrive("", "acme.zip", name, "invoice").Job), append(names, name)
			default:
				r.arrive("", "acme order", "bolt invoice")
			}
		}
		filter := store.Filter{Search: "invoice acme"}
		var foundJobs, foundNames []string
		for _, d := range r.list(filter) {
			foundNames = slices.Insert(foundNames, 0, d.Name)
		}
		for page := must(r.Jobs(ctx, filter, "", 3)); len(page) > 0; page = must(r.Jobs(ctx, filter, foundJobs[0], 3)) {
			for _, job := range page {
				foundJobs = slices.Insert(foundJobs, 0, job.ID)
			}
		}
		if !slices.Equal(foundJobs, jobs) || !slices.Equal(foundNames, names) {
			t.Errorf("found %d of %d jobs, and the steps %q", len(foundJobs), len(jobs), foundNames)
		}
	})
}

func TestSearchFindsWhatPeopleType(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *records) {
		invoice := r.arrive("", "INV-2027-004711_ACME.xml").Job
		accented := r.arrive("", "Mu\u0308ller Straße [1].pdf").Job
		archive := r.arrive("", "march.zip", "Entry-77.XML").Job
		nested := r.arrive("", "Bolt/İSTANBUL.csv").Job
		entry := r.list(store.Filter{Job: archive})[0].Step
		searches := map[string]string{
			"inv-2027-004711": invoice, "4711*": invoice, "acme 4711": invoice, "inv-*.xml": invoice, " " + strings.ToUpper(invoice) + ".": invoice,
			"MÜLLER": accented, "mu\u0308ller": accented, "strasse [1]": accented,
			"istanbul bolt": nested, "bolt acme": "", "77 entry": archive, entry: archive,
			"acme 77": "", "muller": "", "%": "", "inv_2027": "", `\`: "", "4711_acme": invoice, "inv?2027": invoice,
			"01900000-0000-7000-8000-000004000000": "",
		}
		check := func() {
			for words, want := range searches {
				var jobs, steps string
				for _, job := range must(r.Jobs(ctx, store.Filter{Search: words}, "", 10)) {
					jobs += job.ID
				}
				for _, d := range r.list(store.Filter{Search: words}) {
					steps += d.Job
				}
				if jobs != want || steps != want {
					t.Errorf("%q finds the jobs %q and steps of %q, want %q", words, jobs, steps, want)
				}
			}
		}
		check()
		// These close the block, so that only its summary leads to the first jobs.
		var arrivals sync.WaitGroup
		for range 1030 {
			arrivals.Go(func() { r.set(r.arrive("", "other").Job, record.Succeeded) })
		}
		arrivals.Wait()
		check()
		for name, want := range map[string]int{"entry-77.xml": 1, "entry-77": 0, "inv-*": 1} {
			if got := must(r.Jobs(ctx, store.Filter{Name: name}, "", 10)); len(got) != want {
				t.Errorf("the name %q finds %d jobs", name, len(got))
			}
		}
		r.pass(time.Hour)
		for _, want := range []int{1030, 0} {
			if stripped := must(r.Strip(ctx, r.Now())); stripped != want {
				t.Errorf("%d jobs were stripped, want %d", stripped, want)
			}
		}
		must(r.Purge(ctx, r.Now()))
		check()
		r.verify()
	})
}

func TestRecordsOutlivePayloads(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *records) {
		old, failed := r.arrive("key", slices.Repeat([]string{"a.xml"}, store.Chunk+3)...).Job, r.arrive("", "b.xml").Job
		receipt := &store.File{Name: "c.mdn", Payload: must(r.Stage(strings.NewReader("thanks")))}
		proven := must(r.Accept(ctx, store.Arrival{
			Origin: store.Origin{Source: "f/in"}, Proof: store.Proof{Receipt: receipt},
			Files: []store.File{{Name: "c.xml", Payload: must(r.Stage(strings.NewReader(strings.Repeat("x", 100<<10))))}},
		})).Job
		r.set(old, record.Canceled)
		r.set(failed, record.Failed)
		before := r.list(store.Filter{})
		r.pass(time.Hour)
		if stripped := must(r.Strip(ctx, r.Now())); stripped != 2 {
			t.Fatalf("%d jobs were stripped", stripped)
		}
		r.verify()

		r.set(old, record.Queued) // nothing can start it again
		same := func(a, b record.Delivery) bool {
			return a.Step == b.Step && a.State == b.State && a.SHA256 == b.SHA256 && a.SHA256 != ""
		}
		if !slices.EqualFunc(r.list(store.Filter{}), before, same) {
			t.Error("the records have changed")
		}
		for job, want := range map[string]error{old: store.ErrPayloadRemoved, proven: store.ErrPayloadRemoved, failed: nil} {
			if _, err := must(r.Original(ctx, job)).Payload.Open(); !errors.Is(err, want) {
				t.Errorf("opening the original gives %v, want %v", err, want)
			}
		}
		if must(r.Proof(ctx, proven)).Receipt.Payload.Removed() {
			t.Error("the receipt went with the payloads")
		}

		if r.arrive("key", "a.xml").Duplicate {
			t.Error("the arrival key has outlived the payload")
		}
		if removed := must(r.Purge(ctx, r.Now())); removed != 2 {
			t.Errorf("%d records were removed", removed)
		}
		if !r.arrive("key", "a.xml").Duplicate {
			t.Error("the old record took the new job's key with it")
		}
		r.verify()
	})
}

func TestAReportIsPostedOnce(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *records) {
		must(0, r.PostReport(ctx, "daily", time.Time{}, newYear))
		since := must(r.ReportedUntil(ctx, "daily"))
		for range 2 { // as two nodes would
			must(0, r.PostReport(ctx, "daily", since, newYear.Add(flow.Day), store.OutboxEntry{Sink: "reports", Body: []byte("{}")}))
		}
		if entries := must(r.OutboxEntries(ctx, 0, 10)); len(entries) != 1 {
			t.Errorf("the outbox has %d entries", len(entries))
		}
	})
}

package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
)

const million = 1_000_000

// shared returns a data folder that fill fills once for all rows.
func (t *trial) shared(name string, fill func(data string)) string {
	data := filepath.Join(t.lasting.dir, name)
	if whole, begun := t.filled[name]; !begun {
		t.Logf("filling the store of %s", name)
		t.filled[name] = false
		line := t.name
		t.name = "filling " + name
		t.Logf("filled in %s", timed(func() { fill(data) }).Round(time.Second))
		t.name, t.filled[name] = line, true
		t.must(flushFolder(data))
	} else if !whole {
		t.Fatalf("the store of %s could not be filled", name)
	}
	return data
}

// deadPartner is an address that refuses connections until the benchmark ends.
func (t *trial) deadPartner() string {
	if t.dead == "" {
		t.must(t.lasting.attempt(func(lasting *trial) { t.dead = flowtest.DeadAddr(lasting) }))
	}
	return t.dead
}

// millionStored is a node whose store has a million finished jobs, each relayed and checked.
func millionStored(t *trial, chain string) *node { return withInvoices(t, "stored jobs", "", chain) }

// millionOnPostgres is millionStored with the store in PostgreSQL.
func millionOnPostgres(t *trial, chain string) *node {
	if t.database == "" {
		t.must(t.lasting.attempt(func(lasting *trial) { t.database = pgtest.New(lasting).URL }))
	}
	settings := fmt.Sprintf("store: %q\npayloads: %q\n", t.database, filepath.Join(t.lasting.dir, "payloads"))
	return withInvoices(t, "jobs on PostgreSQL", settings, chain)
}

func withInvoices(t *trial, store, settings, chain string) *node {
	return t.newNode(t.shared(store, func(data string) {
		p := t.newPartner(randomMessages(kib), t.scaled(million), nil)
		p.name = func(number int) string { return fmt.Sprintf("INV-2027-%06d_PARTNER%02d.xml", number, number%30) }
		t.newNode(data, settings+flows(relayFlow(p))).serve().relay(p, 2*relayConnections)
	}), settings+flows(chain))
}

// millionWaiting is a node whose store has a million steps that wait to retry a dead partner. They
// are the items of a thousand split files.
func millionWaiting(t *trial, other string) *node {
	stuck := chain("stuck", httpIn("/stuck"), "type: split, format: lines", httpOut(t.deadPartner())+", retry: {interval: 12h}")
	return t.newNode(t.shared("waiting steps", func(data string) {
		files := t.scaled(million / 1000)
		n := t.newNode(data, flows(stuck)).serve()
		c, file := t.dial(n.listen), []byte(strings.Repeat("an item that waits for its partner\n", 1000))
		for range files {
			t.must(c.post("/stuck", file))
		}
		t.until("every step to wait", func() bool { return n.status("stuck/out").Retrying == files*1000 })
		n.stop()
	}), flows(stuck, other))
}

// idleRelay is the relay flow, for a row that sends nothing through it.
func idleRelay(t *trial) string { return chain("relay", httpIn(relayPath), httpOut(t.deadPartner())) }

// timers has each message refused once, and takes how much later than its interval the retry arrives.
func timers(t *trial) sample {
	const interval = time.Second
	messages := t.scaled(1000)
	refused, late := make([]atomic.Pointer[time.Time], messages), make([]atomic.Int64, messages)
	p := t.newPartner(randomMessages(kib), messages, func(number int) bool {
		if refused[number].CompareAndSwap(nil, new(time.Now())) {
			return false
		}
		late[number].Store(int64(time.Since(*refused[number].Load()) - interval))
		return true
	})
	n := millionWaiting(t, chain("relay", httpIn(relayPath), httpOut(p.addr)+", retry: {interval: "+interval.String()+"}")).serve()
	c := t.dial(n.listen)
	for number := range messages {
		t.must(c.post(relayPath, p.append(nil, number)))
		t.sleep(time.Millisecond)
	}
	p.wait()
	n.finish("relay/out")
	p.check()
	delays := make([]time.Duration, messages)
	for i := range late {
		delays[i] = time.Duration(late[i].Load())
		if delays[i] < 0 {
			t.Fatalf("a retry came %s early", -delays[i])
		}
	}
	return n.sample(quantile(delays, 0.99), 0).withNote("median %s", duration(quantile(delays, 0.5).Seconds()))
}

func restart(t *trial) sample {
	n := millionWaiting(t, idleRelay(t))
	took := timed(func() { n.serve() })
	if waiting := n.status("stuck/out").Retrying; waiting == 0 {
		t.Fatal("no step is waiting")
	}
	n.stop()
	return n.sample(took, 0)
}

// oldJob is the word in a query that stands for the ID of a stored job.
const oldJob = "JOB"

// A bigStore opens a node on a million stored jobs, with that flow.
type bigStore func(t *trial, chain string) *node

// query is one look at the jobs, whose answer must hold want.
func (open bigStore) query(text, want string, ask func(n *node, text string) (answer string, took time.Duration), limit time.Duration) side {
	return by("`"+text+"`", func(t *trial) sample {
		n := open(t, idleRelay(t)).serve()
		var newest struct{ Jobs []record.Job }
		t.must(json.Unmarshal(n.get("/api/v1/jobs?limit=1000"), &newest))
		if len(newest.Jobs) == 0 {
			t.Fatal("no job is stored")
		}
		answer, took := ask(n, strings.ReplaceAll(text, oldJob, newest.Jobs[len(newest.Jobs)-1].ID))
		if !strings.Contains(answer, want) {
			t.Fatalf("the answer lacks %q: %.200s", want, answer)
		}
		n.stop()
		return n.sample(took, 0)
	}, within(limit))
}

// instant is how long a listing or a page may take.
const instant = 100 * time.Millisecond

func command(args, want string) side {
	return bigStore(millionStored).query(args, want, func(n *node, args string) (string, time.Duration) {
		p := n.t.start(n.command(strings.Fields(args)...)).wait()
		return p.output(), p.took
	}, instant)
}

func page(path, want string) side {
	return bigStore(millionStored).query(path, want, timedGet, instant)
}

func timedGet(n *node, path string) (answer string, took time.Duration) {
	if !strings.HasPrefix(path, "/api/") {
		n.logIn()
	}
	took = timed(func() { answer = string(n.get(path)) })
	return answer, took
}

// searches look for one name, for a few hundred, and for two words that are common but never in one name.
func searches(open bigStore) []side {
	return []side{
		open.query("/api/v1/jobs?search=inv-2027-000471", "INV-2027-000471", timedGet, instant),
		open.query("/api/v1/jobs?search=0471", "0471", timedGet, instant),
		open.query("/api/v1/deliveries?search=partner21+000471", "INV-2027-000471", timedGet, instant),
		open.query("/api/v1/jobs?search=partner07+partner08", "[]", timedGet, instant),
		open.query("/api/v1/report?month="+time.Now().Format("2006-01"), `"connector":"out"`, timedReport, time.Second),
	}
}

// timedReport checks against what was received, since other rows add jobs to the store.
func timedReport(n *node, path string) (answer string, took time.Duration) {
	answer, took = timedGet(n, path)
	var report struct {
		Rows []struct{ Received, Delivered int }
	}
	n.t.must(json.Unmarshal([]byte(answer), &report))
	received, delivered := 0, 0
	for _, row := range report.Rows {
		received, delivered = received+row.Received, delivered+row.Delivered
	}
	if delivered != received || delivered < n.t.scaled(million) {
		n.t.Fatalf("the report does not count every delivery: %.500s", answer)
	}
	return answer, took
}

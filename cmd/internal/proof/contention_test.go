//go:build linux

package proof

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

// The connectors of a contest. Each source is named after its path.
const contestConnectors = `
      keyed: {type: http.receive, path: /keyed, auth: none, next: keyed-out}
      keyed-out: {type: http.send, url: PARTNER/keyed}

      unique: {type: http.receive, path: /unique, auth: none, next: unique-check}
      unique-check: {type: dedupe, on_duplicate: discard, next: unique-out}
      unique-out: {type: http.send, url: PARTNER/unique}

      numbered: {type: http.receive, path: /numbered, auth: none, next: numbered-name}
      numbered-name: {type: set, name: '{{.Sequence}}', next: numbered-out}
      numbered-out: {type: http.send, url: PARTNER/numbered}

      latest: {type: http.receive, path: /latest, auth: none, next: latest-out}
      latest-out: {type: folder.send, path: FOLDER, name: latest.txt, if_exists: overwrite}

      items: {type: http.receive, path: /items, auth: none, next: items-split}
      items-split: {type: split, format: csv, key: id, next: items-out}
      items-out: {type: http.send, url: PARTNER/items}

      ordered: {type: http.receive, path: /ordered, auth: none, next: ordered-name}
      ordered-name: {type: set, name: 'in-{{.Name}}', next: ordered-out}
      ordered-out: {type: http.send, url: PARTNER/ordered, ordered: true}

      rationed: {type: http.receive, path: /rationed, auth: none, next: rationed-out}
      rationed-out: {type: http.send, url: PARTNER/rationed, quota: 7/1h}

      paced: {type: http.receive, path: /paced, auth: none, next: paced-out}
      paced-out: {type: http.send, url: PARTNER/paced, rate: 20/s}

      refused: {type: http.receive, path: /refused, auth: none, next: refused-out}
      refused-out: {type: http.send, url: PARTNER/refused}`

// A contest is three nodes that are given the same work at the same time. Their database is a little way off, so
// that their transactions overlap.
type contest struct {
	t      *testing.T
	nodes  []*node
	folder string

	mu sync.Mutex
	// got has the requests at each of the partner's paths, in order.
	got map[string][]received
}

type received struct{ name, body string }

func TestGuaranteesHoldWhileNodesContend(t *testing.T) {
	long(t)
	c := newContest(t)
	// They go one by one, since an ordered flow would make the nodes take turns for the others too.
	c.oneJobForOneKey()
	c.oneCopyPasses()
	c.noNumberTwice()
	c.newestFileStays()
	c.newestItemComesLast()
	c.oneMail()
	c.filesKeepTheirOrder()
	c.oneRate()
	c.oneQuota()
	c.nodes[0].mustRun("verify")
}

func newContest(t *testing.T) *contest {
	c := &contest{t: t, folder: t.TempDir(), got: map[string][]received{}}
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.got[r.URL.Path[1:]] = append(c.got[r.URL.Path[1:]], received{fileName(r), string(body)})
		if r.URL.Path == "/refused" {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	}))
	t.Cleanup(partner.Close)

	database := pgtest.New(t)
	link := flowtest.NewProxy(t, database.Addr())
	top := fmt.Sprintf("store: %q\npayloads: %s", strings.Replace(database.URL, database.Addr(), link.Addr, 1), t.TempDir())
	mail := smtptest.New(t, smtptest.Options{})
	for range 3 {
		n := newNode(t, mail)
		n.configure(top, strings.NewReplacer("PARTNER", partner.URL, "FOLDER", c.folder).Replace(contestConnectors))
		c.nodes = append(c.nodes, n)
	}
	startTogether(c.nodes)
	link.Delay(time.Millisecond)
	return c
}

// race has each node take so many files from each of its two senders. They begin each round together.
func (c *contest) race(source string, rounds int, file func(round, sender int) (name, body string)) {
	for round := range rounds {
		var senders sync.WaitGroup
		for sender := range c.senders() {
			senders.Go(func() {
				name, body := file(round, sender)
				url := "http://" + c.nodes[sender%len(c.nodes)].listen + "/" + source
				if status, answer := post(url, name, []byte(body)); status/100 != 2 {
					c.t.Errorf("%s answers %d %s", source, status, answer)
				}
			})
		}
		senders.Wait()
	}
}

func (c *contest) senders() int { return 2 * len(c.nodes) }

// distinct is a file that holds its own name.
func distinct(round, sender int) (name, body string) {
	name = fmt.Sprint("file-", round, "-", sender)
	return name, name
}

// delivered waits until no step is unfinished, and returns what has come from a source.
func (c *contest) delivered(source string) []received {
	eventually(c.t, "the files of "+source+" are delivered", c.nodes[0].idle)
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.got[source])
}

// arrivals returns the names of a source's jobs, oldest first.
func (c *contest) arrivals(source string) (names []string) {
	for _, job := range slices.Backward(c.nodes[0].jobs(store.Filter{Connector: "f/" + source})) {
		names = append(names, job.Name)
	}
	return names
}

// wantEachOnce demands the texts 1 to count, in any order.
func (c *contest) wantEachOnce(source string, count int, text func(received) string) {
	times := map[string]int{}
	got := c.delivered(source)
	for _, r := range got {
		times[text(r)]++
	}
	for number := 1; number <= count; number++ {
		if times[fmt.Sprint(number)] != 1 || len(got) != count {
			c.t.Errorf("%s has delivered %v", source, times)
			return
		}
	}
}

func (c *contest) oneJobForOneKey() {
	const keys = 20
	c.race("keyed", keys, func(round, _ int) (name, body string) { return fmt.Sprint("key-", round), fmt.Sprint(round + 1) })
	c.wantEachOnce("keyed", keys, func(r received) string { return r.body })
	if jobs := c.arrivals("keyed"); len(jobs) != keys {
		c.t.Errorf("%d keys have the jobs %v", keys, jobs)
	}
}

func (c *contest) oneCopyPasses() {
	const contents = 15
	c.race("unique", contents, func(round, sender int) (name, body string) {
		name, _ = distinct(round, sender)
		return name, fmt.Sprint(round + 1)
	})
	c.wantEachOnce("unique", contents, func(r received) string { return r.body })
}

func (c *contest) noNumberTwice() {
	const rounds = 10
	c.race("numbered", rounds, distinct)
	c.wantEachOnce("numbered", rounds*c.senders(), func(r received) string { return r.name })
}

func (c *contest) newestFileStays() {
	for round := range 5 {
		c.race("latest", 1, func(_, sender int) (name, body string) { return distinct(round, sender) })
		c.delivered("latest")
		jobs := c.arrivals("latest")
		if got, err := os.ReadFile(filepath.Join(c.folder, "latest.txt")); string(got) != jobs[len(jobs)-1] {
			c.t.Errorf("after %v the file holds %q (%v)", jobs, got, err)
		}
	}
}

func (c *contest) newestItemComesLast() {
	c.race("items", 5, func(round, sender int) (name, body string) {
		name, _ = distinct(round, sender)
		return name, fmt.Sprintf("id,file\na,%s\nb,%[1]s\nc,%[1]s\n", name)
	})
	got, jobs := c.delivered("items"), c.arrivals("items")
	versions := map[string][]int{}
	for _, r := range got {
		var item struct{ ID, File string }
		must(c.t, json.Unmarshal([]byte(r.body), &item))
		versions[item.ID] = append(versions[item.ID], slices.Index(jobs, item.File))
	}
	for _, id := range []string{"a", "b", "c"} {
		if v := versions[id]; !slices.IsSorted(v) || slices.Index(v, len(jobs)-1) < 0 || len(slices.Compact(slices.Clone(v))) != len(v) {
			c.t.Errorf("of %d versions of the item %s, these came: %v", len(jobs), id, v)
		}
	}
}

// oneMail lets more mails follow as the incident grows, but only one may begin it.
func (c *contest) oneMail() {
	n := c.nodes[0]
	c.race("refused", 1, distinct)
	n.alerted(fmt.Sprintf("f/refused-out: %d files not delivered|In all %[1]d files", c.senders()))
	n.mustRun("cancel", "--status", "failed", "--yes")
	n.alerted("RESOLVED. f/refused-out")
	var subjects []string
	for _, m := range n.mail.Mails() {
		if strings.Contains(m.Subject, "f/refused-out") && m.Header.Get("In-Reply-To") == "" {
			subjects = append(subjects, m.Subject)
		}
	}
	if len(subjects) != 1 {
		c.t.Errorf("one incident began with the mails %q", subjects)
	}
}

func (c *contest) filesKeepTheirOrder() {
	c.race("ordered", 5, distinct)
	var got []string
	for _, r := range c.delivered("ordered") {
		got = append(got, r.body)
	}
	if want := c.arrivals("ordered"); !slices.Equal(got, want) {
		c.t.Errorf("the files arrived as %v, and were delivered as %v", want, got)
	}
}

func (c *contest) oneRate() {
	const rounds, interval = 6, time.Second / 20
	began := time.Now()
	c.race("paced", rounds, distinct)
	got := len(c.delivered("paced"))
	if took := time.Since(began); got != rounds*c.senders() || took < time.Duration(got-1)*interval {
		c.t.Errorf("20/s let %d files through in %s", got, took)
	}
}

func (c *contest) oneQuota() {
	c.race("rationed", 3, distinct)
	for _, n := range c.nodes {
		eventually(c.t, "the quota is used up", func() bool { return n.says("f/rationed-out has used up its quota", "status") })
	}
	c.nodes[0].mustRun("cancel", "--connector", "f/rationed-out", "--status", "queued", "--yes")
	if got := c.delivered("rationed"); len(got) != 7 {
		c.t.Errorf("a quota of 7 let %d files through", len(got))
	}
}

package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

const orderFlows = `
  o:
    connectors:
      eager: {type: http.send, url: BOLT, retry: {interval: 200ms, max_attempts: 1000}}
      bolt: {type: http.send, url: BOLT, retry: {max_attempts: 1}}
      cargo: {type: http.send, url: BOLT, retry: {max_attempts: 1}}
      both: {type: http.receive, path: /both, auth: none, next: [bolt, cargo]}
      lines: {type: split, format: lines, next: bolt}
      unpack: {type: unzip, next: bolt}
`

// An orderSite is one node, or two behind a proxy that takes turns. The colleague works at the second.
type orderSite struct {
	*consoleSite
	nodes     []*consoleSite
	colleague *consoleSite
	bolt      *partner
}

func onOneNodeAndOnTwo(t *testing.T, test func(*orderSite)) {
	t.Parallel()
	begin := func(nodes ...*consoleSite) {
		s := &orderSite{consoleSite: nodes[0], nodes: nodes, colleague: nodes[len(nodes)-1], bolt: nodes[0].partner(http.StatusOK)}
		for _, node := range nodes {
			node.write("flows.yaml", node.read("flows.yaml")+strings.ReplaceAll(orderFlows, "BOLT", s.bolt.URL))
		}
		test(s)
	}
	t.Run("one node", func(t *testing.T) { begin(stoppedConsole(t, smallFlows)) })
	t.Run("two nodes", func(t *testing.T) {
		a, b, _ := twoNodes(t)
		begin(a, b)
	})
}

func (s *orderSite) startAll() {
	for _, node := range s.nodes {
		node.start()
	}
}

// refused returns jobs that have failed. The partner then takes what comes.
func (s *orderSite) refused(at flow.Address, body string, names ...string) (jobs []string) {
	s.bolt.answer(http.StatusUnprocessableEntity)
	for _, name := range names {
		job := s.submit(at, name, body)
		s.eventually(name+" has failed", func() bool { return s.whole(job).Counts.Unfinished() == 0 })
		jobs = append(jobs, job)
	}
	s.bolt.answer(http.StatusOK)
	return jobs
}

// has waits until so many jobs match.
func (s *orderSite) has(n int, f store.Filter) {
	s.Helper()
	s.eventually(fmt.Sprint(n, " jobs match ", engine.FilterFlags(f)), func() bool {
		return len(viaAPI(s.consoleSite, api.ListJobs, api.JobsQuery{Filter: f}).Jobs) == n
	})
}

func (s *orderSite) stepsAre(job, want string) {
	s.Helper()
	s.eventually("the steps are "+want, func() bool {
		var states []string
		for _, step := range s.whole(job).Steps {
			states = append(states, step.Connector+":"+string(step.State))
		}
		return strings.Join(states, " ") == want
	})
}

// does checks which actions go on record while do runs.
func (s *orderSite) does(do func(), want ...string) {
	s.Helper()
	before := viaAPI(s.consoleSite, api.ListActions, api.SeqQuery{}).Actions
	do()
	after := viaAPI(s.consoleSite, api.ListActions, api.SeqQuery{}).Actions
	var got []string
	for _, action := range slices.Backward(after[:len(after)-len(before)]) {
		got = append(got, action.Verb)
	}
	if !slices.Equal(got, want) {
		s.Fatalf("%v went on record, want %v", got, want)
	}
}

// doubleTap presses one place twice, as two single taps, whatever is there by the second.
func (b *browser) doubleTap(selector string) {
	b.site.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)", selector))
	at := must(chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(`(button => {
		button.scrollIntoView({block: 'center'});
		const box = button.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(document.querySelector(%q))`, selector))))
	// The page times the second tap itself, since on a busy machine the test's would come late.
	b.run(fmt.Sprintf(`addEventListener('click', () => setTimeout(() => document.elementFromPoint(%f, %f).closest('button')?.click(), 300), {once: true})`, at[0], at[1]))
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

func TestOrdersInTheConsole(t *testing.T) {
	onOneNodeAndOnTwo(t, func(s *orderSite) {
		certificate := s.certificate()
		if len(s.nodes) > 1 {
			s.behindProxy(certificate, s.colleague)
		}
		s.startAll()
		for _, rows := range [][]func(*orderSite, *browser){
			{retryAllTakesWhatWasShown, replayIsDoneOnce, doubleTapsActOnce, ticksKeepTheFilter},
			{cancelAllTakesTheJobsListed, aChangedRowAsks, activityNamesWhatChanged, nothingWasDone},
		} {
			b := newBrowser(s.T, s.consoleSite, certificate)
			b.logIn()
			for _, row := range rows {
				row(s, b)
			}
		}
	})
}

func retryAllTakesWhatWasShown(s *orderSite, b *browser) {
	s.refused("o/eager", "x", "early-1", "early-2", "early-3")
	s.bolt.answer(http.StatusForbidden)
	for i := range 7 {
		s.submit("o/eager", fmt.Sprint("late-", i), "x")
	}
	s.has(7, store.Filter{Connector: "eager", Status: "waiting"})
	b.open("/jobs?status=failed&connector=eager")
	b.click("#retry-all")
	b.sees("h1", "Retry 3 steps?")
	s.bolt.answer(http.StatusUnprocessableEntity)
	s.has(10, store.Filter{Connector: "eager", Status: "failed"})
	s.bolt.answer(http.StatusOK)
	b.click("#confirm")
	b.sees("#flash", "3 steps queued again")
	s.has(3, store.Filter{Connector: "eager", Status: "succeeded", Name: "early-*"})
	s.has(7, store.Filter{Connector: "eager", Status: "failed"})

	b.open("/activity")
	b.sees("#actions tbody tr", "early-1, early-2, early-3")
	b.until(`!document.querySelector('#actions').textContent.includes('--')`)
	b.click(`#actions a[href^="/orders/"]`)
	b.sees("h1", "3 steps queued again")
	b.until(`document.querySelectorAll('#steps a.file').length === 3`)
	b.click("#steps a.file")
	b.sees("h1", "early-1")

	// Each node has a log of its own, and the proxy may lead to either.
	for n, node := range s.nodes {
		node.run("retry", "--connector", "eager", "--name", fmt.Sprint("late-", n), "--yes")
	}
	b.open("/log")
	b.until(`document.querySelector('#log a[href^="/orders/"]') && !document.querySelector('#log').textContent.includes('--connector')`)
}

func replayIsDoneOnce(s *orderSite, b *browser) {
	job := s.await(s.submit("o/bolt", "paid.xml", "x"), record.StatusSucceeded)
	b.open("/jobs/" + s.whole(job).Steps[0].ID)
	b.click(`a[href^="/replay"]`)
	b.sees("h1", "Replay 1 step?")
	// A slow link: the first answer is lost after the order has been carried out.
	b.run(`{
		const real = fetch;
		window.fetch = async (address, options) => {
			const answer = await real(address, options);
			if (options?.method !== 'POST') return answer;
			window.fetch = real;
			await new Promise(resolve => setTimeout(resolve, 500));
			throw new TypeError('the link broke');
		};
	}`)
	s.does(func() {
		b.doubleTap("#confirm")
		b.sees("#flash", "may or may not have been done")
		b.click("#confirm")
		b.sees("#flash", "not a second time")
	}, "replay")
	s.stepsAre(job, "bolt:succeeded bolt:succeeded")
}

func doubleTapsActOnce(s *orderSite, b *browser) {
	b.open("/flows/o/cargo")
	s.does(func() {
		b.doubleTap(`[formaction="/pause"]`)
		b.sees("#flash", "is paused")
		// The second half of a double click does nothing, however late it comes.
		b.run(`document.querySelector('[formaction="/resume"]').dispatchEvent(new MouseEvent('click', {detail: 2, bubbles: true, cancelable: true}))`)
		b.until(`!document.querySelector('[aria-busy]')`)
		s.colleague.pause("o/cargo")
	}, "pause")
	s.does(func() {
		b.doubleTap(`[name=for][value="1h"]`)
		b.sees("#flash", "held back")
	}, "silence")
	s.does(func() {
		b.doubleTap("#unsilence")
		b.sees("#flash", "go out again")
	}, "unsilence")
	b.open("/activity")
	b.sees("#actions tbody tr", "Ended the silence of")

	s.pause("o/bolt")
	b.open("/")
	s.does(func() {
		b.doubleTap(`[formaction="/resume"]`)
		b.sees("#flash", "is resumed")
	}, "resume")
	s.resume("o/bolt")
	s.resume("o/cargo")

	job := s.refused("o/lines", "a\nb\n", "rows.txt")[0]
	b.open("/jobs/" + job)
	s.does(func() {
		b.doubleTap(`[id^="retry-"]`)
		b.sees("#flash", "1 step queued again")
	}, "retry")
	s.stepsAre(job, "lines:succeeded bolt:succeeded bolt:failed")
}

func ticksKeepTheFilter(s *orderSite, b *browser) {
	jobs := s.refused("o/both", "x", "ticked.xml", "unticked.xml")
	b.open("/jobs?connector=cargo")
	b.click(`[value="` + jobs[0] + `"]`)
	b.click("#retry-ticked")
	b.sees("h1", "Retry 1 step?")
	b.click("#confirm")
	b.sees("#flash", "1 step queued again")
	s.stepsAre(jobs[0], "bolt:failed cargo:succeeded")
	s.stepsAre(jobs[1], "bolt:failed cargo:failed")

	// Under its source, a job stands for all its steps.
	b.open("/jobs?connector=both")
	b.click(`[value="` + jobs[1] + `"]`)
	b.click("#cancel-ticked")
	b.sees("h1", "Cancel 2 steps?")
}

func cancelAllTakesTheJobsListed(s *orderSite, b *browser) {
	other := s.refused("o/bolt", "x", "inv-4712.xml")[0]
	s.refused("o/bolt", "x", "INV-4711.xml")
	s.refused("o/unpack", zipOf("inv-4711-b.xml"), "week.zip")
	b.open("/jobs")
	b.do(chromedp.SendKeys(chromedp.CSS("[name=name]"), "inv-4711"+kb.Enter))
	b.until(`location.search && document.querySelectorAll('#table tbody tr').length === 2`)
	b.sees("#table", "week.zip")
	b.click("#cancel-all")
	b.sees("h1", "Cancel 2 steps?")
	b.click("#confirm")
	b.sees("#flash", "2 steps canceled")
	s.has(2, store.Filter{Status: "canceled"})
	s.has(2, store.Filter{Status: "canceled", Search: "inv-4711"})
	s.stepsAre(other, "bolt:failed")
}

func aChangedRowAsks(s *orderSite, b *browser) {
	job := s.refused("o/bolt", "x", "withdrawn.xml")[0]
	b.open("/jobs/" + job)
	b.click("#pulse")
	b.sees("#pulse", "Held")
	viaAPI(s.colleague, api.Cancel, engine.Request{IDs: []string{job}, Note: "paid by hand"})
	s.does(func() {
		b.click(`[id^="retry-"]`)
		b.sees("h1", "Retry 1 step?")
		b.sees("#news", "It is now canceled. The last to act on it was test")
		b.sees("#news", "paid by hand")
	})
	s.stepsAre(job, "bolt:canceled")
	b.click("#confirm")
	b.sees("#flash", "1 step queued again")
	s.stepsAre(job, "bolt:succeeded")
}

func activityNamesWhatChanged(s *orderSite, b *browser) {
	jobs := s.refused("o/bolt", "x", "pair-dropped.xml", "pair-delivered.xml")
	b.open("/jobs?name=pair")
	b.click("#tick-all")
	b.click("#cancel-ticked")
	b.sees("h1", "Cancel 2 steps?")
	s.colleague.run("retry", jobs[1])
	s.stepsAre(jobs[1], "bolt:succeeded")
	b.click("#confirm")
	b.sees("#flash", "1 step canceled. 1 left alone: its state has changed from failed to succeeded")
	b.open("/activity")
	b.sees("#actions tbody tr", "pair-dropped.xml")
	b.until(`!document.querySelector('#actions tbody tr').textContent.includes('pair-delivered')`)

	s.edit("username: vic,", "username: vic, role: operator,")
	s.edit("timezone: UTC", "timezone: UTC\nretention: 90d")
	s.reload()
	b.sees("#actions tbody tr", "vic")
	b.sees("#actions tbody tr", "90d")
	if strings.Contains(s.log.String(), "changes=0") {
		s.Error("the log says that the reload changed nothing")
	}
}

func nothingWasDone(s *orderSite, b *browser) {
	job := s.refused("o/bolt", "x", "kept.xml")[0]
	b.open("/cancel?id=" + job)
	b.run(`fetch('/logout', {method: 'POST'}).then(() => window.loggedOut = true)`)
	b.until("window.loggedOut")
	b.click("#confirm")
	b.sees("[role=alert]", "nothing was done")
	b.do(chromedp.SendKeys(chromedp.CSS("[name=username]"), "olga"), chromedp.SendKeys(chromedp.CSS("[name=password]"), usersPassword+kb.Enter))
	b.sees("h1", "Cancel 1 step?")

	for _, node := range s.nodes {
		node.stop()
	}
	b.click("#confirm")
	b.sees("#flash", "cannot be reached, so nothing was done")
	s.job("kept.xml", record.StatusFailed)
}

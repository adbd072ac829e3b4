package console_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

// A browser is headless Chromium. A script error or a breach of the content policy fails the test.
type browser struct {
	ctx  context.Context
	site *site
}

func newBrowser(t *testing.T, s *site) *browser {
	if testing.Short() {
		t.Skip("it starts Chromium")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, chromedp.ExecPath(flowtest.Program(t, "chromium")),
		chromedp.Flag("headless", true), chromedp.Flag("disable-gpu", true), chromedp.Flag("disable-quic", true), chromedp.NoFirstRun,
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(patience))
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	b := &browser{ctx, s}
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range messages {
			if err != nil {
				return
			} else if m.IsException() || m.Type == "error" && m.Source != "network" {
				t.Errorf("the browser complains: %s", m)
			}
		}
	}()
	t.Cleanup(func() { cancel(); <-done })
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.site.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.site.t.Fatal(err)
	}
}

func (b *browser) open(path string) { b.do(chromedp.Navigate(b.site.URL() + path)) }

func (b *browser) run(script string) { b.do(chromedp.Evaluate[chromedp.Void](script + ";undefined")) }

func (b *browser) holds(condition string) bool {
	// It fails while a page is on its way, or lacks the element.
	is, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("document.readyState === 'complete' && !!("+condition+")"))
	return is
}

func (b *browser) until(condition string) {
	b.site.t.Helper()
	b.site.eventually(condition, func() bool { return b.holds(condition) })
}

func (b *browser) sees(selector, text string) {
	b.site.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q).textContent.includes(%q)", selector, text))
}

func (b *browser) click(selector string) {
	b.site.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)", selector))
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// enterOn presses Tab until what it names has the focus and shows it, and then Enter.
func (b *browser) enterOn(selector string) {
	b.site.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)", selector))
	for range 80 {
		if b.do(chromedp.KeyEvent(kb.Tab)); b.holds(fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
			b.until("getComputedStyle(document.activeElement).outlineStyle === 'solid'")
			b.do(chromedp.KeyEvent(kb.Enter))
			return
		}
	}
	b.site.t.Fatalf("Tab never reaches %s", selector)
}

func (b *browser) logIn() {
	b.do(chromedp.Navigate(b.site.LoginURL()))
	b.until("location.pathname === '/' && !location.search")
}

const isGreen = `(([r, g, b]) => g > r + 40 && g > b + 40)(getComputedStyle(document.querySelector('#status .badge')).color.match(/\d+/g).map(Number))`

func TestRetryTurnsGreenWithoutAReload(t *testing.T) {
	s := newSite(t, smallFlows)
	b := newBrowser(t, s)
	job := s.failedJob("inv-1041.xml")

	b.open("/")
	b.do(chromedp.SendKeys(chromedp.CSS("[name=username]"), "olga"), chromedp.SendKeys(chromedp.CSS("[name=password]"), secret))
	b.click("button.primary")
	b.sees("#incidents", "read-only")
	b.click(`#incidents a[href="/jobs/` + job + `"]`)
	b.sees("#status", "Failed")
	if b.holds(isGreen) {
		t.Fatal("a failed job is green")
	}

	s.mend()
	// The pause makes sure that it is a poll, and not the answer to the click, that brings the news.
	_ = s.Engine.Pause(t.Context(), "invoices/acme", "test")
	b.run("window.same = true")
	b.click("#retry")
	b.sees("#flash", "1 step queued again. invoices/acme is paused")
	b.sees("#status", "Running")
	_ = s.Engine.Resume(t.Context(), "invoices/acme", "test")
	b.sees("#status", "Succeeded")
	b.until(isGreen + " && window.same && !document.querySelector('#retry, #cancel, #issues')")
	b.sees("#retries", "1")
}

func TestByKeyboardAlone(t *testing.T) {
	s := newSite(t, smallFlows)
	b := newBrowser(t, s)
	job := s.failedJob("inv-1041.xml")
	s.failedJob("inv-1042.xml")

	b.open("/jobs?status=failed&flow=invoices&connector=acme")
	b.until("document.activeElement.name === 'username'")
	b.do(chromedp.KeyEvent("olga" + kb.Tab + secret + kb.Enter))
	b.enterOn(`a[href="/jobs/` + job + `"]`)
	b.sees("#status", "Failed")
	s.mend()
	b.run("window.same = true")
	b.enterOn("#retry")
	b.sees("#status", "Succeeded")
	b.until(isGreen + " && window.same && document.activeElement.closest('#title')")

	b.enterOn(`nav a[href="/flows"]`)
	b.enterOn(`svg a[href="/flows/invoices/acme"]`)
	b.enterOn(`[formaction="/pause"]`)
	b.sees("h1", "Paused")
	b.until(`document.activeElement.matches('[formaction="/resume"]')`)
}

func TestUpdatesDisturbNothing(t *testing.T) {
	s := newSite(t, smallFlows)
	b := newBrowser(t, s)
	first := s.failedJob("first.xml")
	b.logIn()

	b.open("/jobs")
	b.click(`[value="` + first + `"]`)
	b.do(chromedp.SendKeys(chromedp.CSS("[name=name]"), "half typed"))
	s.failedJob("second.xml")
	b.sees("tbody tr", "second.xml")
	b.until(`document.activeElement.value === 'half typed' && document.querySelector('[name=id]:checked').value === '` + first + `'`)

	waiting := s.await(s.submit("invoices/patient", "third.xml", "x"), flow.StatusRetrying)
	b.do(chromedp.EmulateViewport(1280, 400))
	b.open("/jobs/" + waiting)
	b.sees("#next", "in 59m")
	b.click(".steps summary")
	b.run("getSelection().selectAllChildren(document.querySelector('code.id')); scrollTo(0, 120)")
	s.as("olga").post("/retry", "id", waiting)
	b.sees(".steps summary", "2 attempts")
	b.until(`document.querySelector('.steps details').open && document.activeElement.matches('summary') && scrollY === 120 && getSelection() == '` + waiting + `'`)

	s.stop()
	b.sees("#offline", "cannot be reached")
	s.startAgain()
	b.until("document.querySelector('#pulse').textContent === 'Live' && !document.querySelector('#offline').textContent")

	s.stop()
	if err := os.Remove(s.Engine.Config().Site.Data + "/token"); err != nil {
		t.Fatal(err)
	}
	s.startAgain()
	b.until("location.pathname === '/login'")
}

func TestWithoutScripts(t *testing.T) {
	s := newSite(t, smallFlows)
	b := newBrowser(t, s)
	ticked, other := s.failedJob("a.xml"), s.failedJob("b.xml")
	must(chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}))
	b.logIn()
	s.mend()

	b.open("/jobs?status=failed")
	b.until("!document.documentElement.className")
	b.click(`[value="` + ticked + `"]`)
	b.click("#retry-ticked")
	b.sees("h1", "Retry 1 step?")
	b.click("#confirm")
	b.sees("#flash", "1 step queued again")
	s.await(ticked, flow.StatusSucceeded)
	if got := s.status(other); got != flow.StatusFailed {
		t.Errorf("the job that was not ticked is %s", got)
	}
}

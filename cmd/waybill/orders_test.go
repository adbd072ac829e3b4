package main

import (
	"net/http"
	"regexp"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

func TestOrdersByCommandAndAPI(t *testing.T) {
	onOneNodeAndOnTwo(t, func(s *orderSite) {
		s.startAll()
		s.refused("o/bolt", "x", "a.xml", "b.xml", "c.xml")
		prepared := s.run("retry", "--status", "failed", "--prepare")
		s.contains(prepared, "Would retry 3 steps", "Nothing is changed yet")
		order := regexp.MustCompile(`--order (\S+)`).FindStringSubmatch(prepared)[1]
		later := s.refused("o/both", "x", "later.xml")[0]
		s.does(func() {
			s.contains(s.colleague.run("retry", "--order", order), "Retried 3 steps")
			s.contains(s.run("retry", "--order", order), "nothing was done twice", "Retried 3 steps")
		}, "retry")
		s.has(3, store.Filter{Status: "succeeded"})
		first := viaAPI(s.colleague, api.GetOrder, api.OrderQuery{ID: order, Paging: api.Paging{Limit: 2}})
		rest := viaAPI(s.colleague, api.GetOrder, api.OrderQuery{ID: order, After: first.More})
		if len(first.Results) != 2 || len(rest.Results) != 1 || rest.Results[0].Name != "c.xml" || rest.More != 0 {
			s.Errorf("the order's pages are %+v and %+v", first, rest)
		}

		s.contains(s.run("retry", later, "--connector", "cargo"), "Retried 1 step")
		s.stepsAre(later, "bolt:failed cargo:succeeded")
		step := s.whole(later).Steps[1].ID
		s.contains(s.exits(2, "cancel", step, "--connector", "bolt"), "not both")
		s.contains(s.exits(1, "replay", "--order", "none"), "nothing was done", "not found")

		// Requests with one key, and confirmations of one order, race on all the nodes.
		keyed := engine.Request{IDs: []string{step}, Key: "ticket 7"}
		confirming := engine.Request{Order: viaAPI(s.consoleSite, api.Replay, engine.Request{IDs: []string{first.Results[0].ID}, Prepare: true}).Order}
		s.does(func() {
			var rivals errgroup.Group
			for i := range 6 {
				for _, request := range []engine.Request{keyed, confirming} {
					rivals.Go(func() error {
						_, err := api.Replay.Call(s.Context(), s.nodes[i%len(s.nodes)].client, request)
						return err
					})
				}
			}
			s.must(rivals.Wait())
			s.contains(s.run("replay", step, "--key", "ticket 7"), "nothing was done twice")
		}, "replay", "replay")
		s.stepsAre(later, "bolt:failed cargo:succeeded cargo:succeeded")
		s.stepsAre(first.Results[0].Job, "bolt:succeeded bolt:succeeded")

		// An order outlives the engines.
		order = ask[engine.Answer](s.site, "cancel", later, "--prepare").Order
		for _, node := range s.nodes {
			node.stop()
		}
		s.contains(s.colleague.run("cancel", "--order", order), "Canceled 1 step")
	})
}

func TestAFormThatIsSentTwiceActsOnce(t *testing.T) {
	s := &orderSite{consoleSite: newConsole(t, smallFlows)}
	c, job := s.as("olga"), s.failedJob("a.xml")
	button := regexp.MustCompile(`formaction="(/retry[^"]*)"`).FindStringSubmatch(c.get("/jobs/" + job).html)[1]
	s.does(func() {
		c.post(button, "id", job).says("1 step queued again")
		s.await(job, record.StatusFailed)
		c.post(button, "id", job).says("by olga (console), and not a second time")
		for _, length := range []string{"0s", "1h", "0s", "0s"} {
			c.post("/silence", "connector", "invoices/acme", "for", length)
		}
	}, "retry", "silence", "unsilence")
	c.get("/cancel?ticked=1&status=failed").is(http.StatusBadRequest, "/cancel").says("Nothing is selected")
}

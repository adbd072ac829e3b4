package engine_test

import (
	"context"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// inFlow gives the flow "f" of a flow file another name.
func inFlow(name, file string) string { return strings.Replace(file, "\n  f:\n", "\n  "+name+":\n", 1) }

// keeps makes a source offer the same files in every pass, as under after: keep.
func keeps(p *enginetest.Partner, names ...string) {
	p.OnPoll(func(ctx context.Context, in flow.Intake) error {
		for _, name := range names {
			file := flow.File{Name: name, Body: strings.NewReader(name)}
			if _, err := in.Accept(ctx, flow.Arrival{Files: []flow.File{file}, Key: name, Lasting: true}); err != nil {
				return err
			}
		}
		return nil
	})
}

// eachWay runs a test for each way of putting another flow file in force.
func eachWay(t *testing.T, test func(t *testing.T, change func(*enginetest.Rig, string))) {
	for name, change := range map[string]func(*enginetest.Rig, string){
		"reload":  func(r *enginetest.Rig, file string) { must(r.Reload(ctx, r.Load(file))); r.Advance(0) },
		"restart": func(r *enginetest.Rig, file string) { r.Close(); r.Start(file) },
		"crash":   func(r *enginetest.Rig, file string) { r.Crash(); r.Start(file) },
	} {
		t.Run(name, func(t *testing.T) { test(t, change) })
	}
}

func TestARenamedFlowKeepsItsMemoryAndSteps(t *testing.T) {
	file := flowFile(
		"in: {type: test.receive, poll: 1m, next: out, on_job_failed: told}",
		"out: {type: test.send, acks: true, next: after, quota: 3/24h, retry: {interval: 1h}, resend: {interval: 1d}}",
		"after: {type: test.send}",
		"told: {type: test.send}",
	)
	eachWay(t, func(t *testing.T, change func(*enginetest.Rig, string)) {
		r, out := start(t, file)
		keeps(r.Partner("f/in"), "kept")
		keeps(r.Partner("g/in"), "kept")
		r.Advance(minute)
		awaiting := r.Jobs(store.Filter{})[0].ID
		out.Fails(flow.Temporary)
		retrying, doomed := r.Deliver("f/in", "retrying", "retrying"), r.Deliver("f/in", "doomed", "doomed")
		check(t, r.Pause(ctx, "f/after", "ann"))

		r.Partner("g/out").OnSend(func(_ context.Context, s enginetest.Send) error {
			if s.Name == "doomed" {
				return flow.Fail(flow.Rejected, "no")
			}
			return nil
		})
		change(r, inFlow("g", file))
		r.Advance(hour)
		equal(t, "jobs", len(r.Jobs(store.Filter{Flow: "g"})), 3)
		equal(t, "jobs under the flow's old name", len(r.Jobs(store.Filter{Flow: "f"})), 3)
		equal(t, "the job's flow", r.Job(awaiting).Flow, "g")
		equal(t, "the retry", states(r.Job(retrying)), "out:awaiting_ack")
		equal(t, "the failed job", states(r.Job(doomed)), "out:failed told:succeeded")
		equal(t, "where it failed", r.Partner("g/told").Sends()[0].Error.Connector, "g/out")
		ack(t, r, r.Job(awaiting).Steps[0].ID, nil)
		equal(t, "the paused step", states(r.Job(awaiting)), "out:succeeded after:queued")
		equal(t, "within the quota", states(r.Job(r.Deliver("g/in", "third", ""))), "out:awaiting_ack")
		equal(t, "over the quota", states(r.Job(r.Deliver("g/in", "fourth", ""))), "out:queued")
		equal(t, "found by its old address", must(r.Retry(ctx, engine.Request{Filter: store.Filter{Connector: "f/out", Status: "failed"}})).Changed, 1)
		equal(t, "lines of status", len(must(r.Status(ctx))), 4)
		contains(t, "the old name", r.Resume(ctx, "f/after", "ann").Error(), `it is now called "g/after"`)
		check(t, r.Resume(ctx, "g/after", "ann"))
		r.Advance(0)
		same(t, "sent on", data(r.Partner("g/after")), "kept")
	})
}

func TestSwappedConnectorsKeepTheirOwnSteps(t *testing.T) {
	before := flowFile("a: {type: test.send, retry: {interval: 1m}}", "b: {type: test.send, retry: {interval: 2m}}")
	after := flowFile("b: {type: test.send, renamed_from: a}", "a: {type: test.send, renamed_from: b}")
	eachWay(t, func(t *testing.T, change func(*enginetest.Rig, string)) {
		r, _ := start(t, before)
		for _, at := range []flow.Address{"f/a", "f/b"} {
			r.Partner(at).Fails(flow.Temporary)
			r.Deliver(at, "file", "for "+at.Name())
			r.Partner(at).OnSend(nil)
		}
		change(r, after)
		change(r, after)
		equal(t, "jobs at the new b", r.Jobs(store.Filter{Connector: "b"})[0].Size, int64(len("for a")))
		r.Advance(hour)
		same(t, "at a", data(r.Partner("f/a")), "for a", "for b")
		same(t, "at b", data(r.Partner("f/b")), "for b", "for a")
	})
}

func TestOutputsOfARunningAttemptFollowARenamedPath(t *testing.T) {
	r, _ := start(t, flowFile("split: {type: test.process, next: out}", "out: {type: test.send}"))
	running, release := make(chan struct{}), make(chan struct{})
	const outputs = store.Chunk + 10
	r.Partner("f/split").OnProcess(func(_ context.Context, m flow.Message, emit flow.Emit) error {
		for i := range outputs {
			if i == store.Chunk+1 { // the first chunk is staged
				close(running)
				<-release
			}
			if err := emit(flow.Output{File: flow.File{Name: "row", Payload: m.Payload}, To: []flow.Link{"f/out"}}); err != nil {
				return err
			}
		}
		return nil
	})
	id := r.Put("f/split", "rows", "")
	<-running
	changes := must(r.Reload(ctx, r.Load(flowFile(
		"rows: {type: test.process, next: bank}",
		"bank: {type: test.send, renamed_from: out}",
		"out: {type: test.send, workers: 1}",
	))))
	close(release)
	r.Advance(0)
	same(t, "changes", changes,
		engine.Change{Connector: "f/rows", Kind: engine.Renamed, From: "f/split", Unfinished: 1},
		engine.Change{Connector: "f/bank", Kind: engine.Renamed, From: "f/out"},
		engine.Change{Connector: "f/out", Kind: engine.Added})
	equal(t, "status", r.Job(id).Status, record.StatusSucceeded)
	equal(t, "at the renamed target", len(r.Partner("f/bank").Sends()), outputs)
	equal(t, "at the new one of the old name", len(r.Partner("f/out").Sends()), 0)
	r.Deliver("f/out", "file", "new")
	same(t, "the new one works", data(r.Partner("f/out")), "new")
}

func TestAMissedRenameIsToldAndCanBeMadeUp(t *testing.T) {
	renamed := func(in, out string) string {
		return flowFile("orders: {type: test.receive, poll: 2m, next: erp, "+in+"}", "erp: {type: test.send, retry: {interval: 2h}, "+out+"}")
	}
	eachWay(t, func(t *testing.T, change func(*enginetest.Rig, string)) {
		r, out := start(t, flowFile("in: {type: test.receive, poll: 1m, next: out}", "out: {type: test.send, retry: {interval: 1h}}"))
		out.Fails(flow.Temporary)
		keeps(r.Partner("f/in"), "old")
		r.Advance(minute)
		same(t, "plan", must(r.Plan(ctx, r.Load(renamed("", ""))))[2:],
			engine.Change{
				Connector: "f/in", Kind: engine.Removed, Forgets: "1 file already taken",
				Hint: "If it is now called f/orders, add to that connector: renamed_from: f/in",
			},
			engine.Change{
				Connector: "f/out", Kind: engine.Removed, Unfinished: 1,
				Hint: "If it is now called f/erp, add to that connector: renamed_from: f/out",
			})

		erp := r.Partner("f/erp")
		erp.Fails(flow.Temporary)
		keeps(r.Partner("f/orders"), "meanwhile")
		change(r, renamed("", ""))
		var told []string
		for _, n := range r.Notices(record.NoticeReported) {
			if n.Kind == record.ReportForgotten {
				told = append(told, n.Failure.Hint)
			}
		}
		same(t, "alerts", told, "If it is now called f/orders, add to that connector: renamed_from: f/in")
		equal(t, "parked", statusOf(r, "f/out").Parked, true)
		check(t, r.Pause(ctx, "f/erp", "ann"))

		erp.OnSend(nil)
		keeps(r.Partner("f/orders"), "old", "meanwhile")
		change(r, renamed("renamed_from: in", "renamed_from: out"))
		r.Advance(3 * hour)
		equal(t, "waiting under the pause", statusOf(r, "f/erp").Retrying, 2)
		check(t, r.Resume(ctx, "f/erp", "ann"))
		r.Advance(minute)
		equal(t, "jobs", statusOf(r, "f/orders").Received, 2)
		equal(t, "delivered", statusOf(r, "f/erp").Succeeded, 2)
		equal(t, "lines of status", len(must(r.Status(ctx))), 2)
		equal(t, "open conditions", len(must(r.Store().Conditions(ctx))), 0)
	})
}

func TestARenamedSourceTakesNothingBeforeItHasItsMemory(t *testing.T) {
	const out = "out: {type: test.send}"
	r, _ := start(t, flowFile("in: {type: test.receive, poll: 1m, next: out}", out))
	keeps(r.Partner("f/orders"), "kept")
	must(r.Reload(ctx, r.Load(flowFile("orders: {type: test.receive, poll: 2m, next: out}", out))))
	r.Advance(5 * minute)
	madeUp := r.Load(flowFile("orders: {type: test.receive, poll: 2m, next: out, renamed_from: in}", out))
	check(t, r.ReloadWakingSources(ctx, madeUp, "f/orders"))
	r.Advance(5 * minute)
	same(t, "sent", data(r.Partner("f/out")), "kept")
}

func TestTheStepsOfADisplacedConnectorStayParked(t *testing.T) {
	r, _ := start(t, flowFile("a: {type: test.send}", "b: {type: test.send, enabled: false}"))
	id := r.Deliver("f/b", "file", "for the old b")
	must(r.Reload(ctx, r.Load(flowFile("b: {type: test.send, renamed_from: a}"))))
	r.Advance(minute)
	equal(t, "sends", len(r.Partner("f/b").Sends()), 0)
	equal(t, "parked", statusOf(r, "f/b~2").Queued, 1)
	must(r.Reload(ctx, r.Load(flowFile("b: {type: test.send}", "c: {type: test.send, renamed_from: b~2}"))))
	r.Advance(0)
	equal(t, "steps", states(r.Job(id)), "c:succeeded")
}

func TestAskingUnderAChangedFlowFileRenamesNothing(t *testing.T) {
	r, _ := start(t, flowFile("out: {type: test.send, enabled: false}"))
	id := r.Deliver("f/out", "file", "")
	r.Close()
	r.Open(flowFile("other: {type: test.send, enabled: false}"))
	equal(t, "as the changed file has it", states(r.Job(id)), "other:queued")
	equal(t, "stored", must(r.Store().Catalog(ctx)).Connectors[0].Address, "f/out")
}

func TestADescriptionRebuildsNoConnector(t *testing.T) {
	r, _ := start(t, usual(""))
	same(t, "changes", must(r.Reload(ctx, r.Load(usual("description: Call Ann")))))
	equal(t, "description", r.Config().Node("f/out").Description, "Call Ann")
}

func TestTheRunningAttemptOfARemovedConnectorFollowsItsPath(t *testing.T) {
	r, out := start(t, usual(""))
	release := make(chan struct{})
	out.OnSend(func(context.Context, enginetest.Send) error {
		<-release
		return nil
	})
	id := r.Put("f/in", "a", "")
	awaitSends(t, out, 1)
	must(r.Reload(ctx, r.Load(flowFile("after: {type: test.send}"))))
	close(release)
	r.Advance(0)
	equal(t, "steps", states(r.Job(id)), "out:succeeded after:succeeded")
}

func TestACutOffAttemptOfARemovedConnectorIsNotRepeatedUnasked(t *testing.T) {
	r, out := start(t, flowFile("out: {type: test.send, retry: {on_unknown: fail}}"))
	hang(out, context.Context.Err)
	id := r.Put("f/out", "a", "")
	awaitSends(t, out, 1)
	r.Crash()
	r.Start(flowFile("bank: {type: test.send, retry: {max_attempts: 1}}"))
	must(r.Reload(ctx, r.Load(flowFile("bank: {type: test.send, retry: {max_attempts: 1}, renamed_from: out}"))))
	r.Advance(minute)
	equal(t, "steps", states(r.Job(id)), "bank:failed")
	equal(t, "sends", len(r.Partner("f/bank").Sends()), 0)
}

func TestARenamedConnectorIsStillDown(t *testing.T) {
	file := flowFile("out: {type: test.send, retry: {interval: 1m, max_attempts: 0}}")
	eachWay(t, func(t *testing.T, change func(*enginetest.Rig, string)) {
		r, out := start(t, file)
		down := func(context.Context, enginetest.Send) error {
			return flow.Fail(flow.Unreachable, "no answer").During(flow.ConnectOutage)
		}
		out.OnSend(down)
		r.Partner("g/out").OnSend(down)
		r.Deliver("f/out", "a", "")
		r.Advance(10 * minute)
		since := statusOf(r, "f/out").Outage.Since
		change(r, inFlow("g", file))
		equal(t, "down since", statusOf(r, "g/out").Outage.Since, since)
	})
}

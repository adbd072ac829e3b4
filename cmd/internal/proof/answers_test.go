//go:build linux

package proof

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// These stories need their events in one order, which the crash test would meet only by luck.

func TestAnswersAcrossAKill(t *testing.T) {
	t.Parallel()
	for _, fault := range answersAcrossAKill(t, *binary) {
		t.Error(fault)
	}
}

func answersAcrossAKill(t *testing.T, binary string) (faults []string) {
	n := newLoneNode(t,
		"in: {type: folder.receive, path: in, poll: 50ms, settle: 0s, next: wait}",
		"wait: {type: ack.wait, key: text, within: 24h}",
		"replies: {type: folder.receive, path: replies, poll: 50ms, settle: 0s, next: match}",
		"match: {type: ack.match, for: wait, key: text}",
		"hasty-in: {type: folder.receive, path: hasty-in, poll: 50ms, settle: 0s, next: out}",
		`out: {type: folder.send, path: out, if_exists: overwrite, next: hasty}`,
		"hasty: {type: ack.wait, key: text, within: 300ms, on_silence: resend, resend: {max_attempts: 0}}",
		"hasty-replies: {type: folder.receive, path: hasty-replies, poll: 50ms, settle: 0s, next: hasty-match}",
		"hasty-match: {type: ack.match, for: hasty, key: text}")
	n.command = []string{binary}
	for _, dir := range []string{"in", "replies", "hasty-in", "hasty-replies", "out"} {
		must(t, os.MkdirAll(n.path(dir), 0o700))
	}
	// step returns the step of a file at a connector, once it is in one of the states.
	step := func(name, connector string, states ...record.StepState) (found record.Step) {
		t.Helper()
		eventually(t, fmt.Sprint(name, " is ", states, " at ", connector), func() bool {
			return slices.ContainsFunc(n.steps(store.Filter{Name: name}), func(s record.Step) bool {
				found = s
				return s.Connector == connector && slices.Contains(states, s.State)
			})
		})
		return found
	}
	put := func(dir, name, key string) { must(t, drop(n.path(dir), name, []byte(key))) }
	n.start()

	put("in", "first", "key")
	step("first", "wait", record.AwaitingAck)
	put("in", "twin", "key")
	if step("twin", "wait", record.AwaitingAck, record.Failed).State != record.Failed {
		return []string{"shared: two files wait under one key"}
	}
	put("replies", "answer", "key")
	step("first", "wait", record.Succeeded)
	n.mustRun("pause", "f/match")
	put("replies", "repeat", "key")
	step("repeat", "match", record.Queued)
	n.kill()
	n.start()
	put("in", "later", "key")
	step("later", "wait", record.AwaitingAck)
	n.mustRun("resume", "f/match")
	step("repeat", "match", record.Succeeded)
	if step("later", "wait", record.AwaitingAck, record.Succeeded).State == record.Succeeded {
		faults = append(faults, "mistaken: the repeat of an answer has settled a later file")
	}

	put("hasty-in", "slow", "slow")
	step("slow", "hasty", record.AwaitingAck)
	n.mustRun("pause", "f/out")
	step("slow", "out", record.Queued)
	put("hasty-replies", "slow-answer", "slow")
	step("slow", "hasty", record.Succeeded)
	if step("slow", "out", record.Queued, record.Succeeded).State == record.Queued {
		faults = append(faults, "doubled: a file that has been accepted is still to be sent again")
	}

	n.mustRun("resume", "f/out")
	put("hasty-in", "unread", "unread")
	step("unread", "hasty", record.AwaitingAck)
	n.mustRun("pause", "f/hasty")
	step("unread", "out", record.Succeeded)
	before := step("unread", "hasty", record.AwaitingAck)
	n.kill()
	n.mustRun("resume", "f/hasty")
	put("hasty-replies", "unread-answer", "unread")
	time.Sleep(2 * 300 * time.Millisecond) // its time runs out while Waybill is stopped
	n.mustRun("run", "--once")
	n.start()
	if step("unread", "hasty", record.Succeeded).Wait.Resends > before.Wait.Resends {
		faults = append(faults, "hasty: a file was sent again while its answer lay unread")
	}
	return faults
}

var (
	acceptsTwice    = mutation{"flow/rules/answer.go", "s.State != record.Succeeded && !stillRefused(s):", "!stillRefused(s):"}
	refusalLifted   = mutation{"flow/rules/answer.go", "s.State != record.Succeeded && !stillRefused(s):", "s.State != record.Succeeded:"}
	refusesTwice    = mutation{"flow/rules/answer.go", "&& isNewRefusal(s, a, repeat):", ":"}
	acceptanceFinal = mutation{"flow/rules/answer.go", "case s.State == record.Superseded:", "case s.State == record.Succeeded:"}
	earlyIsStray    = mutation{"flow/rules/answer.go", "return flow.Fail(flow.Temporary,", "return flow.Fail(flow.Rejected,"}
	resendPassesOn  = mutation{"flow/rules/wait.go", "s.PassedOn, s.Checkpoint = true, nil", "s.Checkpoint = nil"}

	keyShared       = mutation{"flow/rules/wait.go", "holder.ID == s.ID", "true"}
	newestIsMeant   = mutation{"flow/store/waits.go", "jobKey(own) + MaxSteps, anyStep", "max(own, anyStep)"}
	resendGoesOn    = mutation{"flow/store/change.go", "rules.CallsOffResend(&s.Step)", "false"}
	silenceAtAStart = mutation{"flow/store/silence.go", "timeColumn(q.Listening.Until())", "b.now.UnixNano()"}
)

func TestAnswersCatchMutants(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name string
		mutation
		want string
	}{
		{"key", keyShared, "shared"},
		{"newest", newestIsMeant, "mistaken"},
		{"call-off", resendGoesOn, "doubled"},
		{"listening", silenceAtAStart, "hasty"},
	} {
		t.Run(c.name, func(t *testing.T) { caught(t, answersAcrossAKill(t, c.build(t)), c.want) })
	}
}

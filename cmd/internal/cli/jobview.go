package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/notify"
)

type jobView struct {
	*app
	job record.Job
	all bool
	// members is the newest of them, if the job is a batch.
	members api.JobPage
}

func (v jobView) print() {
	job := v.job
	v.fact("", "Job", job.ID)
	v.fact("", "File", fmt.Sprintf("%s (%s)", flow.Line(job.Name), flow.Size(job.Size)))
	if job.PayloadsRemoved {
		v.fact("", "", "Retention has removed the file. Its record and receipts are kept.")
	}
	v.fact("", "Received", fmt.Sprintf("%s at %s", v.when(job.Received), flow.At(job.Flow, job.Source)))
	v.fact("", "Ref", flow.Line(job.Ref))
	if job.Members > 0 {
		v.fact("", "Batch of", flow.Plural(job.Members, "file"))
		v.fact("", "Group", flow.Line(job.Group))
	}
	v.fact("", "Status", string(job.Status))
	if job.Summary != "1 "+string(job.Status) {
		v.fact("", "Outcome", job.Summary)
	}
	if job.Retries > 0 {
		v.fact("", "Retries", count(job.Retries))
	}
	// A queued step, which may be held for long, has no time to tell.
	if job.Status == record.StatusRetrying && job.Counts.Queued == 0 && !job.NextAttempt.IsZero() {
		v.fact("", "Next", v.when(job.NextAttempt))
	}
	// Apart from what needs attention, steps keep the order in which the file passed them.
	rank := func(s record.Step) int {
		return min(slices.Index(api.ByUrgency, s.State), slices.Index(api.ByUrgency, record.Sending))
	}
	slices.SortStableFunc(job.Steps, func(a, b record.Step) int { return rank(a) - rank(b) })
	hidden := job.Counts
	for _, step := range job.Steps {
		v.step(step)
		hidden.Add(step.State, -1)
	}
	if job.More != "" {
		v.sayf("\nNot shown: the events, and more steps (%s). See all with: %s", hidden, v.command("show %s --all", job.ID))
	}
	v.printMembers()
	v.events()
	if job.Skipped > 0 {
		v.sayf("\n%s came before, and made no new steps.", flow.Plural(job.Skipped, "item"))
	}
	if job.Resumed > 0 {
		v.sayf("Of their earlier steps, %d had not delivered and go on: %s", job.Resumed, v.command("show %s", job.ResumedIn))
	}
	malformed, waits, repeats, twins, seconds, doubtful := 0, 0, 0, 0, 0, false
	for _, s := range job.Steps {
		if s.State == record.Failed && rules.KindOf(s.Via).Malformed {
			malformed++
		}
		if s.State == record.Failed && s.Failure.Wait != "" {
			waits++
		}
		if s.State == record.Failed && s.Repeats != "" {
			repeats++
		} else if s.State == record.Failed && s.Failure.Next.HasTwin {
			twins++
		} else if s.State == record.Failed && s.Failure.Next.NotInBulk {
			seconds++
		}
		doubtful = doubtful || s.State == record.Failed && s.Failure.Unknown && !s.Failure.Next.HasTwin
	}
	if doubtful {
		v.sayf("\nNothing is lost. Ask the partner, and confirm each step that has arrived. Then, for the rest: %s", v.command("retry %s", job.ID))
	} else if job.Counts.Failed > malformed+waits+repeats+twins+seconds {
		v.sayf("\nNothing is lost. Once the cause is mended: %s", v.command("retry %s", job.ID))
	}
	if seconds > 0 && !doubtful {
		v.sayf("\nA retry may make a second copy, so read what is said under Fix first.")
	}
	if twins > 0 {
		v.sayf("\nIf the later file takes this one's place: %s. If both are meant to go: %s", v.command("cancel %s", job.ID), v.command("retry STEP"))
	}
	if waits > 0 {
		v.sayf("\nThe file was delivered. If the partner accepts it: %s. To wait again: %s. To send it again, replay the step that delivered it.",
			v.command("confirm STEP"), v.command("retry STEP"))
	}
	if malformed > 0 {
		v.sayf("\nA retry cannot mend an item that was refused as its file was split. Remove the cause and send it in again, or dismiss it: %s", v.command("cancel STEP"))
	}
}

var viaWords = map[record.Via]string{
	record.ViaError: " (red path)", record.ViaFallback: " (fallback)", record.ViaJobFailed: " (on_job_failed)", record.ViaSubmit: " (submitted by hand)",
	record.ViaReplay: " (replay)", record.ViaFetch: " (reading the file)", record.ViaPoll: " (listing)", record.ViaReply: " (answer to the partner)",
	record.ViaHeld: " (held back)", record.ViaAnswer: " (answer to a file)", record.ViaBatch: " (packing)",
}

func (v jobView) step(s record.Step) {
	const indent = "  "
	v.sayf("\n%s%s: %s", s.Address(), viaWords[s.Via], s.State)
	v.fact(indent, "Step", s.ID)
	if s.Name != v.job.Name {
		v.fact(indent, "File", fmt.Sprintf("%s (%s)", flow.Line(s.Name), flow.Size(s.Size)))
	}
	if item := s.Item; item != nil && item.Key != "" {
		v.fact(indent, "Item", flow.Line(fmt.Sprintf("%d; its history across files: %s", item.Number, v.command("jobs --ref %s", notify.ShellWord(item.Key)))))
	} else if item != nil {
		v.fact(indent, "Item", fmt.Sprint(item.Number))
	}
	v.membership(indent, s)
	if s.Failure != nil {
		v.failure(indent, s.Failure)
		if s.Failure.Unknown {
			v.fact(indent, "Careful", "The partner may have the file all the same. Ask before you retry.")
			if s.State == record.Failed {
				v.fact(indent, "If it has", v.command("confirm %s", s.ID))
			}
		}
	}
	if r := s.Receipt; r != nil {
		v.fact(indent, "Receipt", r.Summary)
		if r.Ref != s.ID {
			v.fact(indent, "Ref", flow.Line(r.Ref))
		}
		v.fact(indent, "Disposition", r.Disposition)
		v.fact(indent, "MIC", r.MIC)
	}
	v.answers(indent, s)
	v.attempts(indent, s)
	switch s.State {
	case record.AwaitingAck:
		v.fact(indent, "Ack due by", v.when(s.Due))
	case record.Retrying:
		v.fact(indent, "Next", v.when(s.Due))
	}
}

func (v jobView) attempts(indent string, s record.Step) {
	first := 0
	if !v.all && len(s.Attempts) > shownAttempts {
		first = len(s.Attempts) - shownAttempts
		v.fact(indent, "…", fmt.Sprintf("%s; see them with: %s", flow.Plural(first, "earlier attempt"), v.command("show %s", s.ID)))
	}
	for i := first; i < len(s.Attempts); i++ {
		at := s.Attempts[i]
		line := fmt.Sprintf("%s  %s", v.clock(at.Started), at.Outcome)
		if !at.Ended.IsZero() {
			line += " in " + flow.FormatDuration(at.Ended.Sub(at.Started))
		}
		if i > 0 && !s.Attempts[i-1].Ended.IsZero() {
			line += ", after waiting " + flow.FormatDuration(max(0, at.Started.Sub(s.Attempts[i-1].Ended).Round(100*time.Millisecond)))
		}
		if at.Error != "" && (s.Failure == nil || at.Error != s.Failure.Cause) {
			line += fmt.Sprintf(": %s (%s)", at.Error, at.Class)
		}
		v.fact(indent, fmt.Sprint("Attempt ", at.Number), line)
		for _, note := range at.Log {
			v.fact(indent, "", "| "+flow.Line(note))
		}
	}
}

func (v jobView) events() {
	events := v.job.Events
	if len(events) == 0 {
		return
	}
	v.sayf("\nEvents")
	if !v.all && len(events) > shownEvents {
		v.sayf("  … %s; --all shows them", flow.Plural(len(events)-shownEvents, "earlier event"))
		events = events[len(events)-shownEvents:]
	}
	places := map[string]string{"": v.job.Source}
	for _, s := range v.job.Steps {
		places[s.ID] = s.Connector
		if s.Item != nil {
			places[s.ID] += fmt.Sprint(" #", s.Item.Number)
		}
	}
	t := v.table("  ")
	for _, e := range events {
		t.row(v.clock(e.At), e.Type, cmp.Or(places[e.Step], "-"), eventDetail(e))
	}
	t.end()
}

func eventDetail(e record.Event) string {
	var parts []string
	if e.By != "" {
		parts = append(parts, "by "+e.By)
	}
	if e.Detail != "" {
		parts = append(parts, display.Clip(e.Detail, 120))
	}
	return cmp.Or(strings.Join(parts, ": "), "-")
}

package edi

import (
	"fmt"

	"github.com/waybill-flow/waybill/flow"
)

// partOf returns what an interchange is known by, if its repeats matter.
func (u *unwrapping) partOf(a *arrival) (_ flow.Part, matters bool) {
	if a.refusal != nil || u.RepeatWindow == 0 {
		return flow.Part{}, false
	}
	part := flow.Part{Key: a.key(), SHA256: a.sum}
	if u.passing(a.interchange) > 0 {
		return part, true
	}
	for _, d := range a.sound() {
		if u.answers(d) { // its number may be used again, but a repeat must not settle a later file
			part.Key += fmt.Sprintf(", answers %x", a.sum)
			return part, true
		}
	}
	// It can come again under its number once it is mended. But it must not be rejected if it has been accepted before.
	part.OnlyAsks = true
	return part, a.hasFlaws()
}

func (u *unwrapping) markRepeats() error {
	var candidates []*arrival
	var parts []flow.Part
	for _, a := range u.arrivals {
		if part, matters := u.partOf(a); matters {
			candidates, parts = append(candidates, a), append(parts, part)
		}
	}
	if len(parts) == 0 {
		return nil
	}
	earlier, err := u.input.Parts.FindRepeats(parts, u.RepeatWindow)
	if err != nil {
		return err
	}
	u.input.Parts.TakeOver(u.takeover)
	var mendable []*interchange
	for n, a := range candidates {
		switch first := earlier[n]; {
		case parts[n].OnlyAsks && first.Job != "":
			a.refusal = u.damagedRepeat(a, first.Job)
		case parts[n].OnlyAsks:
		case first.LacksOutputs() && u.passing(a.interchange) == 0: // answers that were canceled count again
		case first.SameBytes && first.LetThrough:
			u.passOnlyWanting(a.interchange, first)
			mendable = append(mendable, a.interchange) // another copy may have brought some of those since
		case first.SameBytes && u.passesAnyWanting(a.interchange, first):
			a.refusal = u.repeatOfUndelivered(a, first.Job)
		case first.SameBytes:
			a.repeats = first.Job
		case first.Job != "":
			a.refusal = u.usedNumber(a, first.Job)
		case first.LetThrough || a.hasFlaws():
			mendable = append(mendable, a.interchange)
		}
	}
	return u.markRepeatedDocuments(mendable)
}

func (u *unwrapping) damagedRepeat(a *arrival, job string) *flow.Failure {
	return flow.Fail(flow.Rejected, "%s: it is damaged, and has the control number of an interchange that has passed in job %s", a, job).
		WithHint("It was not rejected to the partner, who might then send the same documents under a new number. If it is that one again, cancel it.").
		WithCommand("To reject it", u.forceCommand()).ForAPerson()
}

func (u *unwrapping) repeatOfUndelivered(a *arrival, job string) *flow.Failure {
	return flow.Fail(flow.Rejected, "%s: it repeats an interchange in job %s, which was canceled or stopped before it had delivered all its documents", a, job).
		WithHint("It was neither passed on nor acknowledged. If the others are not wanted, cancel this step. "+
			"If some target has them already, retry their steps in the earlier job instead.").
		WithCommand("To pass them on to every target", u.forceCommand()).ForAPerson()
}

func (u *unwrapping) usedNumber(a *arrival, job string) *flow.Failure {
	hint := "It was neither passed on nor acknowledged. Ask the partner whether it is new."
	if u.Split == "none" && u.Format == "edi" {
		hint += " It keeps its number, so make sure that your target will not drop it as a repeat."
	}
	return flow.Fail(flow.Rejected, "%s: %s has the control number of an interchange in job %s, and other bytes", a, a.header.Tag(), job).
		WithHint("%s", hint).WithCommand("To let it through, even with documents that the first had", u.forceCommand()).ForAPerson()
}

func (u *unwrapping) forceCommand() string { return "waybill retry --force " + u.input.Step }

package notify

import (
	"fmt"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
)

// WaitOutcome words what became of files whose wait has thrown, to follow their names or "was".
func WaitOutcome(fault flow.WaitFault) string {
	switch fault {
	case flow.WaitUnanswered:
		return "delivered and not answered"
	case flow.WaitRefused:
		return "delivered and refused"
	}
	return "delivered and left without a wait for an answer"
}

// WaitStanding is FurtherAttempts for such files.
const WaitStanding = "Nothing more is sent unless you ask for it."

// ConfirmWait follows the Remedy for such files. Several refusals have no one command, and get the zero Fact.
func ConfirmWait(fault flow.WaitFault, files int, command string) Fact {
	switch {
	case files == 1:
		return Fact{Label: "Or", Text: "If the partner tells you that it is accepted, run:", Command: command}
	case fault == flow.WaitRefused:
		return Fact{}
	}
	return Fact{Label: "Or", Text: "If the partner tells you that they are accepted, run this, with --name if only some are:", Command: command}
}

func waitLetter(m flow.Message) Letter {
	t := m.Error
	l := Letter{
		Tone:     Failed,
		Subject:  fmt.Sprintf("[FAILED] %s: %s %s", t.Connector, title(m), WaitOutcome(t.Wait)),
		Impact:   fmt.Sprintf("%s was %s.", title(m), WaitOutcome(t.Wait)),
		Standing: "It is kept. " + WaitStanding,
	}
	l.Add(Fact{Label: "Cause", Text: fmt.Sprintf("%s (%s)", display.Prose(t.Cause), t.Class)})
	l.Add(remedyFor(m, t.Step).Facts()...)
	l.Add(ConfirmWait(t.Wait, 1, "waybill confirm "+t.Step), showFact(m))
	return l
}

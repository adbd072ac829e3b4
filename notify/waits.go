package notify

import (
	"fmt"
	"strings"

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

// confirmation is the remedy for files that the partner has refused or not answered, since a retry would send nothing.
func (r Remedy) confirmation() Fact {
	isFilter := strings.HasPrefix(r.Selection, "--")
	lead := "If the partner tells you that it is accepted, run:"
	if r.Wait == flow.WaitRefused && isFilter { // a refusal is confirmed only by its step's ID
		return Fact{Label: "Fix", Text: r.mends()}
	} else if r.Count > 1 {
		lead = "If the partner tells you that they are accepted, run this, with --name if only some are:"
	}
	return Fact{Label: "Fix", Text: join(" ", r.mends(), lead), Command: r.Command("confirm")}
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
	l.Add(showFact(m))
	return l
}

package notify

import (
	"cmp"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
)

// A Remedy is the one next step for some failed steps.
type Remedy struct {
	Class flow.Class
	// Advice has a piece for each cause. The action of the last stands for all.
	Advice []flow.Advice
	// Selection picks the steps in a command: an ID, or flags.
	Selection string
	Count     int
	// Items says that they are parts of files. Unknown, Held and Wait are as in flow.Failure.
	Items, Unknown, Held bool
	Wait                 flow.WaitFault
}

// remedyFor is the remedy for what a red path is told of.
func remedyFor(m flow.Message, selection string) Remedy {
	t := m.Error
	return Remedy{Class: t.Class, Advice: []flow.Advice{t.Advice()}, Selection: selection, Count: 1, Items: m.Item != nil, Unknown: t.Unknown, Held: t.Held, Wait: t.Wait}
}

// Command returns the command that does something, such as "retry", to the steps.
func (r Remedy) Command(verb string) string { return "waybill " + verb + " " + r.Selection }

func (r Remedy) action() flow.Action {
	_, last := splitLast(r.Advice)
	return last.Next
}

// Retries says that the remedy ends in a retry. Otherwise the file is at fault, and the same bytes would fail again.
func (r Remedy) Retries() bool {
	next := r.action()
	if next.Malformed {
		return false
	}
	return r.Class != flow.Rejected || r.Unknown || r.Held || next.Retry || next.OnlyWaits || next.SentBefore || next.AfterDelivery
}

// Facts words the remedy for a mail.
func (r Remedy) Facts() []Fact {
	next := r.action()
	if r.Wait == flow.WaitRefused || r.Wait == flow.WaitUnanswered {
		return []Fact{r.confirmation()}
	}
	if !r.Retries() {
		return []Fact{r.correction()}
	}
	if next.HasTwin {
		return r.choiceOfTwins()
	}
	if (next.OneByOne || next.NotInBulk) && r.Count > 1 {
		return []Fact{{Label: "Fix", Text: r.mends() + " To list them, run:", Command: r.Command("deliveries")}}
	}
	if !r.Unknown || next.SentBefore || next.OnlyWaits {
		return []Fact{r.retry("Fix")}
	}
	return []Fact{r.settlement(), r.retry("If not")}
}

// settlement ends steps whose files have arrived after all.
func (r Remedy) settlement() Fact {
	const askAll = "Ask the partner which have arrived."
	ask := "Ask the partner whether it has arrived. If it has, run:"
	switch {
	case r.Count > 1 && r.Items:
		ask = askAll + " If all, run this. For some, give it their IDs in place of the flags:"
	case r.Count > 1:
		ask = askAll + " If all, run this, or add --name for some:"
	}
	return Fact{Label: "Fix", Text: ask, Command: r.Command("confirm")}
}

// choiceOfTwins does not ask whether the later one was delivered: if it has failed too, it has an alert of its own.
func (r Remedy) choiceOfTwins() []Fact {
	if r.Count > 1 {
		text := "Compare each with its later one. Cancel those that are replaced, and retry by its own ID any that is meant to go as well. To list them, run:"
		return []Fact{{Label: "Fix", Text: text, Command: r.Command("deliveries")}}
	}
	return []Fact{
		{Label: "Fix", Text: "Compare it with the later one. If that takes its place, run:", Command: r.Command("cancel")},
		{Label: "If not", Text: "If both are meant to go, run:", Command: r.Command("retry") + " --force"},
	}
}

// mends gives what is to be put right, one cause to a line.
func (r Remedy) mends() string {
	var lines []string
	for _, a := range r.Advice {
		a.Next.AskPartner, a.Next.AfterDelivery = false, false // Facts words these
		line := a.Mend()
		if a.Next.Command != "" {
			line = a.String()
		}
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return display.Prose(join("\n", lines...))
}

func (r Remedy) retry(label string) Fact {
	lead := "Then run:"
	switch next := r.action(); {
	case next.OnlyWaits:
		lead = "A retry sends nothing. To wait again, run:"
	case next.SentBefore:
		lead = "To send a second copy, run:"
	case next.AfterDelivery:
		lead = "To repeat only this step, run:"
	case next.Retry:
		lead = "Reload if that changed the flow file, then run:"
	case r.Held && r.Class == flow.Rejected:
		lead = "To have it tried again as it is, run:"
	}
	text := cmp.Or(r.mends(), r.usualMend())
	gap := " "
	if !strings.HasSuffix(text, ".") { // a sentence must not run on from a command or a path
		gap = "\n"
	}
	fact := Fact{Label: label, Text: join(gap, text, lead), Command: r.Command("retry")}
	if r.Class == flow.Expired {
		fact.Command += " --force"
	}
	return fact
}

// byHand is the mend for a malformed item of a file that has been delivered, and so must not come again.
const byHand = "Put this right by hand, without sending the file in again."

// correction is the remedy where a retry cannot help.
func (r Remedy) correction() Fact {
	next := r.action()
	if next.Command != "" && !next.Malformed {
		return Advise(r.Advice...)
	}
	if next.AfterDelivery {
		return Fact{Label: "Fix", Text: byHand + " Then run:", Command: r.Command("cancel")}
	}
	correct := "Send in a corrected file."
	if r.Items || next.Malformed {
		correct = "Send in a corrected file, without the items that were delivered."
	} else if r.Count > 1 {
		correct = "Send in corrected files."
	}
	return Fact{Label: "Fix", Text: r.withForkWarning(cmp.Or(r.mends(), correct))}
}

// withForkWarning keeps a mend that asks for a corrected file from inviting a second payment.
func (r Remedy) withForkWarning(mend string) string {
	if !slices.ContainsFunc(r.Advice, func(a flow.Advice) bool { return a.Next.Forked }) {
		return mend
	}
	return "Other targets get this file too, and would get a corrected one as a second copy. If one has it already, " +
		"correct it in the source's error folder, or hand it to this partner alone. Only if none has:\n" + mend
}

// Mend is the remedy for the console, which has buttons in place of commands.
func Mend(class flow.Class, advice flow.Advice) string {
	r := Remedy{Class: class, Advice: []flow.Advice{advice}, Unknown: advice.Next.AskPartner}
	if advice.Next.Malformed && advice.Next.AfterDelivery {
		return byHand
	}
	if !r.Retries() && advice.Next.Command == "" {
		return r.withForkWarning(cmp.Or(r.mends(), "Send in a corrected file, without any items that were delivered."))
	}
	return cmp.Or(advice.String(), r.usualMend())
}

func (r Remedy) usualMend() string {
	if r.Class == flow.Expired && r.action().AfterDelivery {
		return "Make sure that this step is still wanted."
	}
	if r.Held && r.Unknown && r.Class == flow.Denied { // nothing was denied: the step was held before any attempt
		return ""
	}
	return usualMends[r.Class]
}

var usualMends = map[flow.Class]string{
	flow.Unreachable:    "Check that the partner's server is up and can be reached from this machine.",
	flow.Temporary:      "Check that the trouble has passed.",
	flow.Denied:         "Mend the login or the permission, here or with the partner.",
	flow.Rejected:       "Have the cause removed.",
	flow.Unacknowledged: "Ask the partner what arrived, and why no acknowledgment came.",
	flow.Expired:        "Make sure that a late delivery is still wanted.",
}

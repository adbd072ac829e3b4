package notify

import (
	"fmt"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
)

// Clock writes t in the site's zone, with its date unless that is the date of now.
func Clock(site flow.Site, t, now time.Time) string {
	if site.Timezone != nil {
		t = t.In(site.Timezone)
	}
	if t.Format(time.DateOnly) == now.In(t.Location()).Format(time.DateOnly) {
		return t.Format("15:04 MST")
	}
	return t.Format("Mon 2 Jan 15:04 MST")
}

// Link returns the address of a page of the console, or "" if it has no address.
func Link(site flow.Site, page string) string {
	if site.ConsoleURL == "" {
		return ""
	}
	return site.ConsoleURL + page
}

// FailedFlags selects a connector's failed steps of one class in a command. Those of another have a mail of
// their own, which may advise against a retry.
func FailedFlags(at flow.Address, class flow.Class) string {
	return fmt.Sprintf("--flow %s --connector %s --status failed --class %s", at.Flow(), at.Name(), class)
}

// Anywhere names the flow file in a command, so that it works in whatever folder it is pasted.
func Anywhere(site flow.Site, command string) string {
	if command == "" || site.FlowFile == "" {
		return command
	}
	return command + " -c " + ShellWord(site.FlowFile)
}

// Attempts words how often each of count steps was tried: "5 attempts each".
func Attempts(count, least, most int) string {
	switch {
	case most == 0:
		return "never attempted"
	case least != most:
		return fmt.Sprintf("%d to %d attempts each", least, most)
	case count > 1:
		return flow.Plural(most, "attempt") + " each"
	}
	return flow.Plural(most, "attempt")
}

// Advise gives advice about trouble that leaves nothing to retry, one piece to a line. The command
// of the last piece is set apart.
func Advise(advice ...flow.Advice) Fact {
	earlier, last := splitLast(advice)
	return Fact{Label: "Fix", Text: display.Prose(join("\n", earlier, last.Lead())), Command: last.Next.Command}
}

// splitLast words all pieces of advice but the last, one to a line.
func splitLast(advice []flow.Advice) (earlier string, last flow.Advice) {
	for _, a := range advice {
		earlier = join("\n", earlier, last.String())
		last = a
	}
	return earlier, last
}

// OutcomeAfter words what became of files that failed further down the path from a delivery.
func OutcomeAfter(deliveredTo flow.Address) string {
	return "failed after delivery to " + string(deliveredTo)
}

// ImpactAfter is the same in whole sentences. files ends in "was" or "were".
func ImpactAfter(files string, deliveredTo, at flow.Address) string {
	return fmt.Sprintf("%s delivered to %s. What failed is the later step at %s. Send nothing in again, or %[2]s gets a second copy.", files, deliveredTo, at)
}

// ResendOutcome is WaitOutcome for files whose resend has failed.
const ResendOutcome = "delivered and not sent again"

// FurtherAttempts says what becomes of failed steps if nobody acts.
func FurtherAttempts(requeued bool) string {
	if requeued {
		return "An error folder's requeue rule may try again, so cancel before you send anything another way."
	}
	return "No more automatic attempts will be made."
}

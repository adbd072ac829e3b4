package console

import (
	"regexp"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/notify"
)

// buttons say where the console has what a command does.
var buttons = map[string]string{
	"waybill retry --force":   "use Let through on the job’s page",
	"waybill check --connect": "use Poll now on the source’s page",
	"waybill retry":           "use Retry on the job’s page",
	"waybill replay":          "use Replay on the step’s page",
	"waybill show":            "open the job",
	"waybill cancel":          "filter Jobs by this connector, and use Cancel all that match",
	"waybill poll":            "use Poll now on the connector’s page",
	"waybill resume":          "use Resume on the connector’s page",
}

// inButtons rewords hints and refusals that name a flag or a command. Stored failures keep the hint that they were given.
var inButtons = strings.NewReplacer(
	"retry with --force", "retry it and tick the box that asks",
	"add --force to send it late", "tick the box to send it late",
	"give the step's own ID and --force", "use Let through on the job’s page",
	"use waybill confirm", "use Confirm delivery on the job’s page",
)

// mend words a failure's next step for one who has buttons in place of commands.
func mend(class flow.Class, advice flow.Advice) string {
	longest := ""
	for command := range buttons {
		if strings.HasPrefix(advice.Next.Command+" ", command+" ") && len(command) > len(longest) {
			longest = command
		}
	}
	if longest == "" {
		return notify.Mend(class, advice)
	}
	lead := "Then"
	if advice.Next.Purpose != "" {
		lead = advice.Next.Purpose + ","
	}
	return strings.TrimSpace(advice.Mend() + " " + lead + " " + buttons[longest] + ".")
}

// reword fits a text of the engine's to the console.
func (c *console) reword(text string) string { return c.inZone(inButtons.Replace(text)) }

// stamp finds the times that the engine writes into causes and events, which it keeps in UTC.
var stamp = regexp.MustCompile(`\b(at|to|until) (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:Z|[+-]\d\d:\d\d))`)

// inZone shows the times within a text as all others are shown.
func (c *console) inZone(text string) string {
	return stamp.ReplaceAllStringFunc(text, func(found string) string {
		word, written, _ := strings.Cut(found, " ")
		t, err := time.Parse(time.RFC3339, written)
		if err != nil {
			return found
		}
		return word + " " + c.clock(t)
	})
}

// zoneName is that of the flow file's zone. An abbreviation would be wrong for times in the other half of the year.
func (c *console) zoneName() string {
	if zone := c.zone(); zone != time.Local {
		return zone.String()
	}
	return "the server’s zone, now " + time.Now().Format("MST")
}

// zoneOffset is how many seconds the zone is ahead of UTC now.
func (c *console) zoneOffset() int {
	_, offset := time.Now().In(c.zone()).Zone()
	return offset
}

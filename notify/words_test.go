package notify

import (
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
)

func TestARemedyIsOneNextStep(t *testing.T) {
	advice := func(hint string, next flow.Action) []flow.Advice { return []flow.Advice{{Hint: hint, Next: next}} }
	for _, c := range []struct {
		remedy Remedy
		want   string
	}{
		{Remedy{Class: flow.Denied, Advice: advice("Mend the key.", flow.Action{})}, "Mend the key. Then run:\nwaybill retry X"},
		{Remedy{Class: flow.Rejected, Advice: advice("Raise max_size.", flow.Action{Retry: true})}, "Raise max_size. Reload if that changed the flow file, then run:\nwaybill retry X"},
		{Remedy{Class: flow.Rejected, Advice: advice("Have it sent again.", flow.Action{})}, "Have it sent again."},
		{Remedy{Class: flow.Rejected}, "Send in a corrected file."},
		{
			Remedy{Class: flow.Temporary, Unknown: true, Advice: advice("", flow.Action{AskPartner: true, HasTwin: true})},
			"Compare it with the later one. If that takes its place, run:\nwaybill cancel X\nIf both are meant to go, run:\nwaybill retry X --force",
		},
		{Remedy{Class: flow.Rejected, Advice: advice("", flow.Action{Retry: true, Malformed: true})}, "Send in a corrected file, without the items that were delivered."},
		{Remedy{Class: flow.Rejected, Advice: advice("", flow.Action{AfterDelivery: true})}, "Have the cause removed. To repeat only this step, run:\nwaybill retry X"},
		{
			Remedy{Class: flow.Temporary, Unknown: true, Advice: advice("", flow.Action{AskPartner: true})},
			"Ask the partner whether it has arrived. If it has, run:\nwaybill confirm X\nCheck that the trouble has passed. Then run:\nwaybill retry X",
		},
	} {
		c.remedy.Selection = "X"
		var lines []string
		for _, fact := range c.remedy.Facts() {
			lines = append(lines, fact.String())
		}
		if got := strings.Join(lines, "\n"); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.remedy, got, c.want)
		}
	}
}

func TestOnlyAnActionBecomesACommand(t *testing.T) {
	reload := flow.Advice{Hint: "Mend the file.", Next: flow.Action{Command: "waybill reload"}}
	poll := flow.Advice{Next: flow.Action{Purpose: "To take them now", Command: "waybill poll f/in"}}
	for _, c := range []struct {
		advice        []flow.Advice
		text, command string
	}{
		{nil, "", ""},
		{[]flow.Advice{reload}, "Mend the file. Then run:", "waybill reload"},
		{[]flow.Advice{reload, poll}, "Mend the file. Then run: waybill reload\nTo take them now, run:", "waybill poll f/in"},
		{[]flow.Advice{{Hint: "Rename a: waybill cancel --all"}}, "Rename a: waybill cancel --all", ""},
	} {
		if got := Advise(c.advice...); got.Text != c.text || got.Command != c.command {
			t.Errorf("%+v: got %+v", c.advice, got)
		}
	}
}

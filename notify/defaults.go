package notify

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
)

// maxReport is how many bytes of a report a mail reads.
const maxReport = 32 << 10

// letter is the default account of a message, with the connector's own subject and body in place.
func (c *connector) letter(m flow.Message) (l Letter, err error) {
	switch {
	case m.Report && m.Header[flow.SummaryHeader] != "":
		l, err = jobLetter(m)
	case m.Report && m.Error != nil:
		l = sourceLetter(m)
	case m.Error != nil && m.Error.Wait != "":
		l = waitLetter(m)
	case m.Error != nil:
		l = c.throwLetter(m)
	default:
		l = c.passedLetter(m)
	}
	if err != nil {
		return l, err
	}
	l.Link, l.Footer = Link(c.env.Site, "/jobs/"+m.Job), c.footer()

	if !c.Body.IsZero() {
		l = Letter{Subject: l.Subject}
		l.Body, err = c.Body.Escaping(flow.Line).Render(m)
		if err != nil {
			return l, err
		}
		l.Body = strings.ToValidUTF8(strings.ReplaceAll(l.Body, "\r\n", "\n"), "\uFFFD")
	}
	if c.Attach && !c.attaches(m) {
		l.Add(c.leftOut(m))
	}
	l.Locate(c.env.Site)
	if !c.Subject.IsZero() {
		l.Subject, err = c.Subject.Render(m)
		l.Subject = strings.TrimSpace(l.Subject)
	}
	return l, err
}

func (c *connector) footer() string {
	return fmt.Sprintf("Sent by Waybill's connector %s.", c.env.Address)
}

func (c *connector) leftOut(m flow.Message) Fact {
	return Fact{
		Label:   "Note",
		Text:    fmt.Sprintf("%s is not attached: it is %s, and the limit is %s. To get it, run:", title(m), flow.Size(m.Payload.Size()), c.AttachLimit),
		Command: "waybill export " + m.Job,
	}
}

// title names a message to people.
func title(m flow.Message) string {
	if m.Report {
		return display.Name(cmp.Or(m.Header[flow.ReportHeader], m.Name))
	}
	return display.Name(m.Item.Title(m.Name, m.File))
}

func causeFact(t *flow.Throw) Fact {
	return Fact{Label: "Cause", Text: fmt.Sprintf("%s (%s, %s)", display.Prose(t.Cause), t.Class, Attempts(1, t.Attempts, t.Attempts))}
}

func showFact(m flow.Message) Fact { return Fact{Label: "Details", Command: "waybill show " + m.Job} }

func (c *connector) throwLetter(m flow.Message) Letter {
	t := m.Error
	l := Letter{
		Tone:     Failed,
		Impact:   fmt.Sprintf("%s failed at %s.", title(m), t.Connector),
		Standing: "It is kept. " + FurtherAttempts(c.env.Requeued && !t.Unknown && !t.Held),
	}
	outcome := "not delivered"
	switch {
	case t.Next.SentBefore:
		outcome = ResendOutcome
		l.Impact = fmt.Sprintf("%s was delivered to %s, and its resend has failed.", title(m), t.Connector)
	case t.DeliveredTo != "":
		outcome = OutcomeAfter(t.DeliveredTo)
		l.Impact = ImpactAfter(title(m)+" was", t.DeliveredTo, t.Connector)
	case t.Class == flow.Unacknowledged:
		outcome = "not acknowledged"
	case t.Unknown:
		outcome = "not confirmed"
	}
	l.Subject = fmt.Sprintf("[FAILED] %s: %s %s", t.Connector, title(m), outcome)
	if t.Unknown && !t.Next.SentBefore {
		l.Standing += " The partner may have it all the same."
	}
	l.Add(causeFact(t))
	l.Add(remedyFor(m, t.Step).Facts()...)
	l.Add(showFact(m))
	return l
}

func sourceLetter(m flow.Message) Letter {
	t := m.Error
	l := Letter{
		Tone:     Failed,
		Subject:  fmt.Sprintf("[FAILED] %s: cannot take files", t.Connector),
		Impact:   fmt.Sprintf("%s cannot take files from its source.", t.Connector),
		Standing: "What it could not take stays where it is.",
		Facts:    []Fact{causeFact(t)},
	}
	l.Add(Advise(t.Advice()))
	l.Add(showFact(m))
	return l
}

func jobLetter(m flow.Message) (Letter, error) {
	summary := flow.Line(m.Header[flow.SummaryHeader])
	l := Letter{
		Tone:     Failed,
		Subject:  fmt.Sprintf("[FAILED] %s: %s finished with errors (%s)", m.Flow, title(m), summary),
		Impact:   fmt.Sprintf("%s finished with errors: %s.", title(m), summary),
		Standing: "What failed is kept.",
	}
	r, err := m.Payload.Open()
	if err != nil {
		return l, err
	}
	defer r.Close()
	report, err := io.ReadAll(io.LimitReader(r, maxReport))
	if t := m.Error; t != nil {
		first := causeFact(t)
		first.Text = fmt.Sprintf("First, at %s: %s", t.Connector, first.Text)
		remedy := remedyFor(m, m.Job)
		remedy.Items = true // other parts of the job may be delivered
		// Only a retry is right for the whole job.
		if t.Unknown || t.Wait != "" || t.Next.Malformed {
			remedy.Selection = t.Step
		}
		if remedy.Retries() && t.Wait == "" {
			l.Standing += " A retry sends only that."
		}
		l.Add(first)
		l.Add(remedy.Facts()...)
	}
	l.Add(Fact{Label: "Report", Text: display.Prose(string(report))})
	l.Add(showFact(m))
	return l, err
}

func (c *connector) passedLetter(m flow.Message) Letter {
	return Letter{
		Subject:  fmt.Sprintf("%s: %s", m.Flow, title(m)),
		Impact:   fmt.Sprintf("%s has passed through %s.", title(m), m.Flow),
		Standing: fmt.Sprintf("Its size is %s. It was received at %s.", flow.Size(m.Payload.Size()), Clock(c.env.Site, m.Received, c.env.Now())),
		Facts:    []Fact{showFact(m)},
	}
}

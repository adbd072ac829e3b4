package notify

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

const (
	maxAttachments = 100 // in one mail
	maxGroups      = 5   // causes that a digest spells out
)

// A digest is the messages that share one mail.
type digest struct {
	indexes    []int
	deliveries []flow.Delivery
	letters    []Letter
	attached   []Attachment
	size       int64
}

// SendDigest implements flow.Digester. It takes more than one mail only where the attachments
// demand it, or where earlier attempts reached some recipients.
func (c *connector) SendDigest(ctx context.Context, ds []flow.Delivery) []error {
	errs := make([]error, len(ds))
	var digests []*digest
	filling := map[string]*digest{} // by checkpoint
	for i, d := range ds {
		letter, err := c.letter(d.Message)
		g, attach := filling[string(d.Checkpoint)], c.attaches(d.Message)
		if err == nil && attach {
			err = readable(d.Payload)
		}
		errs[i] = err
		if err != nil {
			continue
		}
		if g == nil || attach && (g.size+d.Payload.Size() > int64(c.AttachLimit) || len(g.attached) == maxAttachments) {
			g = &digest{}
			filling[string(d.Checkpoint)], digests = g, append(digests, g)
		}
		g.indexes, g.deliveries, g.letters = append(g.indexes, i), append(g.deliveries, d), append(g.letters, letter)
		if attach {
			g.attached, g.size = append(g.attached, attachPayload(d.Message)), g.size+d.Payload.Size()
		}
	}

	var outage error
	for _, g := range digests {
		err := outage
		if err == nil {
			_, err = c.deliver(ctx, c.digestMail(g), g.deliveries)
		}
		if f := flow.AsFailure(err); f != nil && f.Outage != flow.NoOutage {
			outage = err
		}
		for _, i := range g.indexes {
			errs[i] = err
		}
	}
	return errs
}

// readable makes a damaged file fail alone, and not with the mail that others share.
func readable(p flow.Payload) error {
	r, err := p.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(io.Discard, r)
	return err
}

func (c *connector) digestMail(g *digest) Mail {
	if len(g.deliveries) == 1 {
		return Mail{ID: g.deliveries[0].Step, Letter: g.letters[0], Attachments: g.attached}
	}
	var steps []string
	for i, d := range g.deliveries {
		steps = append(steps, d.Step)
		if !c.Body.IsZero() { // it may not say which file it is about
			g.letters[i].Add(Fact{Label: "File", Text: title(d.Message) + ", job " + d.Job})
		}
	}
	return Mail{ID: DigestID(steps), Letter: c.digestLetter(g.deliveries), Attachments: append(g.attached, DigestFile(g.letters))}
}

// DigestID is the ID of the mail that stands for those with these IDs, in any order.
func DigestID(ids []string) string {
	sum := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(ids)), " ")))
	return fmt.Sprintf("digest.%x", sum[:16])
}

// DigestFile is "digest.txt": the whole text of the letters that a digest stands for.
func DigestFile(letters []Letter) Attachment {
	var all strings.Builder
	for _, l := range letters {
		fmt.Fprintf(&all, "=== %s\n\n%s\n", flow.Line(l.Subject), l.Text())
	}
	return Attachment{Name: "digest.txt", Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(all.String())), nil }}
}

// A group is the messages of a digest that failed alike, or that did not fail.
type group struct {
	throw       *flow.Throw
	names       []string
	count       int
	least, most int
	causes      []digestCause
	// items says that they are parts of files.
	items bool
}

// A digestCause stands for the causes that have one rules.CausePattern. text is the first.
type digestCause struct {
	pattern, text string
	count         int
}

func (g *group) addCause(m flow.Message) {
	pattern := rules.CausePattern(m.Error.Cause, record.Notice{Name: m.Name, File: m.File, Item: m.Item}.Names()...)
	at := slices.IndexFunc(g.causes, func(c digestCause) bool { return c.pattern == pattern })
	if at < 0 {
		at, g.causes = len(g.causes), append(g.causes, digestCause{pattern: pattern, text: display.Prose(m.Error.Cause)})
	}
	g.causes[at].count++
}

// causeText gives each cause that differs a line.
func (g *group) causeText() string {
	attempts := fmt.Sprintf("(%s, %s)", g.throw.Class, Attempts(g.count, g.least, g.most))
	if len(g.causes) == 1 {
		return g.causes[0].text + " " + attempts
	}
	var lines []string
	for _, c := range g.causes[:min(len(g.causes), MaxNames)] {
		if c.count > 1 {
			c.text += fmt.Sprintf(" (and %d like it)", c.count-1)
		}
		lines = append(lines, c.text)
	}
	if rest := len(g.causes) - len(lines); rest > 0 {
		lines = append(lines, "… and "+flow.Plural(rest, "other")+", which digest.txt has")
	}
	return strings.Join(append(lines, attempts), "\n")
}

// failedAlike says that two throws share a next step.
func failedAlike(a, b *flow.Throw) bool {
	return a.Connector == b.Connector && a.Class == b.Class && a.Wait == b.Wait && a.DeliveredTo == b.DeliveredTo && a.Next.Malformed == b.Next.Malformed
}

func groupMessages(ds []flow.Delivery) []*group {
	var groups []*group
	for _, d := range ds {
		i := slices.IndexFunc(groups, func(g *group) bool {
			return g.throw == d.Error || g.throw != nil && d.Error != nil && failedAlike(g.throw, d.Error)
		})
		if i < 0 {
			i, groups = len(groups), append(groups, &group{throw: d.Error})
		}
		g := groups[i]
		g.count++
		g.items = g.items || d.Item != nil
		if g.count <= MaxNames {
			g.names = append(g.names, title(d.Message))
		}
		if t := d.Error; t != nil {
			if g.count == 1 {
				g.least = t.Attempts
			}
			g.least, g.most = min(g.least, t.Attempts), max(g.most, t.Attempts)
			g.addCause(d.Message)
			if t.Unknown { // its hint warns of a second copy
				g.throw = t
			}
		}
	}
	return groups
}

func (c *connector) digestLetter(ds []flow.Delivery) Letter {
	noun := "item"
	if slices.ContainsFunc(ds, func(d flow.Delivery) bool { return d.Item == nil }) {
		noun = "file"
	}
	name, files := c.env.Address.Flow(), flow.Plural(len(ds), "more "+noun)
	l := Letter{
		Subject:  fmt.Sprintf("%s: %s", name, files),
		Impact:   fmt.Sprintf("%s have passed through %s.", files, name),
		Standing: "They came too fast for a mail each. The attached digest.txt has the mail for every one.",
		Link:     Link(c.env.Site, "/"), // a list of failed jobs would have other incidents' too
		Footer:   c.footer(),
	}
	groups := groupMessages(ds)
	failed := 0
	for i, g := range groups {
		if g.throw != nil {
			failed += g.count
		}
		if i < maxGroups {
			l.Facts = append(l.Facts, g.facts(max(MaxNames/len(groups), 1), len(groups) > 1)...)
		}
	}
	if rest := len(groups) - maxGroups; rest > 0 {
		l.Add(Fact{Label: "Others", Text: fmt.Sprintf("See digest.txt for %s.", flow.Plural(rest, "more cause"))})
	}
	if oversize := slices.DeleteFunc(slices.Clone(ds), func(d flow.Delivery) bool { return !c.Attach || c.attaches(d.Message) }); len(oversize) > 0 {
		l.Add(Fact{Label: "Note", Text: fmt.Sprintf("Not attached, for being over %s: %s.", c.AttachLimit, flow.Plural(len(oversize), noun))})
	}
	l.Locate(c.env.Site)
	if failed == 0 {
		return l
	}

	if len(groups) == 1 {
		name = string(groups[0].throw.Connector)
	}
	files = flow.Plural(failed, "more "+noun)
	l.Tone, l.Subject = Failed, fmt.Sprintf("[FAILED] %s: %s with errors", name, files)
	l.Impact, l.Standing = fmt.Sprintf("%s failed at %s.", files, name), "All that failed is kept. "+l.Standing
	if passed := len(ds) - failed; passed > 0 {
		l.Impact += fmt.Sprintf(" %s passed.", flow.Plural(passed, noun))
	}
	return l
}

func (g *group) facts(names int, where bool) []Fact {
	names = min(names, len(g.names))
	files := Fact{Label: "Files", Names: g.names[:names], More: g.count - names}
	if g.items {
		files.Label = "Items"
	}
	t := g.throw
	if t == nil {
		if where {
			files.Label = "Passed"
		}
		return []Fact{files}
	}
	cause := Fact{Label: "Cause", Text: g.causeText()}
	if t.Wait != "" {
		files.Text = "These were " + WaitOutcome(t.Wait) + ":"
	} else if t.DeliveredTo != "" {
		files.Text = "These " + OutcomeAfter(t.DeliveredTo) + ":"
	}
	if where {
		cause.Text = fmt.Sprintf("At %s: %s", t.Connector, cause.Text)
	}
	remedy := remedyFor(flow.Message{Error: t}, FailedFlags(t.Connector, t.Class))
	remedy.Count, remedy.Items = g.count, g.items
	return slices.Concat([]Fact{cause}, remedy.Facts(), []Fact{files})
}

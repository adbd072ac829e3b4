package config

import (
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/strict"
)

func (c *connector) waits() bool { return c.Traits.Wait.Within > 0 }

// checkAnswers checks the connectors that wait for answers, and those that bring them.
func (l *loader) checkAnswers() {
	for _, c := range l.connectors {
		for _, link := range c.waitLinks {
			l.linkToWait(c, link)
		}
	}
	l.checkNoAnswerIsSkipped()
	for _, c := range l.connectors {
		if c.Rule.Waits() {
			l.checkWaitKeys(c)
			l.checkWaitPlace(c)
			l.markApproach(c)
			l.markAnswerers(c)
		}
	}
}

func (l *loader) linkToWait(c *connector, link strict.Link) {
	to := l.named[link.To]
	switch {
	case to == nil && !l.incomplete:
		l.Errorf(link.At, "%s: unknown connector %s; %s", link.Key, strict.Quote(link.Written), l.connectorMend(c, edge{Link: link}))
	case to != nil && to.settingsOK && !to.Rule.Waits():
		l.Errorf(link.At, "%s: %s is of the type %s, which waits for no file as its answer; name a connector that does, such as an ack.wait after it",
			link.Key, strict.Quote(link.Written), to.Type.Name)
	default:
		c.Answers, c.Rule.Matches = link.To, true
	}
}

// checkNoAnswerIsSkipped refuses connectors that drop repeats on the way to a matcher, since what they drop may be a refusal.
func (l *loader) checkNoAnswerIsSkipped() {
	matchers := slices.DeleteFunc(slices.Clone(l.connectors), func(c *connector) bool { return !c.Rule.Matches })
	way := reach(matchers, func(c *connector) []*connector {
		// What comes to a wait, or to a target that passes its partner's answer on, is a file of ours.
		return slices.DeleteFunc(slices.Clone(l.leadingTo(c)), func(from *connector) bool { return from.Traits.PassesAnswer || from.waits() })
	})
	for _, c := range l.connectors {
		if key := c.Traits.SkipsRepeats; key != "" && way[c] {
			l.Errorf(c.given.Nearest(key).Place, "answers pass %s, and with %s a refusal could be dropped for an equal or a later one; "+
				"remove it, since a repeated answer does no harm", c.Address, key)
		}
	}
}

// checkWaitKeys finds the keys of any connector that do not suit a wait.
func (l *loader) checkWaitKeys(c *connector) {
	if c.Ordered {
		l.Errorf(c.given.Get("ordered").Place, "with ordered, a file would not begin to wait until the one before it is answered, and would miss its own answer; remove it")
	}
	if c.Quota.Count > 0 {
		l.Errorf(c.given.Get("quota").Place, "%s delivers nothing; put the quota on the target before it", c.Address)
	}
	if c.Rule.Fallback != "" {
		l.Errorf(c.given.Get("fallback").Place, "the partner may have acted on a file that it refused or did not answer, so no fallback takes it over; use on_error")
	}
	if interval := c.given.Get("resend").Get("interval"); interval != nil && c.Traits.Acks {
		l.Warnf(interval.Place, "within is the time between sends here, so resend.interval does nothing; remove it")
	}
}

// checkWaitPlace finds what a wait lacks among the other connectors.
func (l *loader) checkWaitPlace(c *connector) {
	if l.incomplete || slices.ContainsFunc(l.connectors, func(c *connector) bool { return !c.pathsKnown || !c.settingsOK }) {
		return
	}
	var delivered bool
	var giver *connector
	for earlier := range reach(l.leadingTo(c), l.leadingTo) {
		delivered = delivered || earlier.Delivers()
		if earlier.Traits.GivesWaitKeys && (giver == nil || earlier.Address < giver.Address) {
			giver = earlier
		}
	}
	switch {
	case !c.Traits.NeedsWaitKeys || l.getsWaitKeys(c):
	case giver != nil:
		l.Errorf(c.Place, "%s needs key, since a batch drops what %s says that the answer will name; put the batch before %[2]s", c.Address, giver.Address)
	default:
		l.Errorf(c.Place, "%s needs key, since no connector before it says what the answer will name; add one, as in key: name", c.Address)
	}
	if c.Rule.Wait.OnSilence == flow.SilenceResends && !delivered {
		l.Errorf(c.given.Nearest("on_silence").Place, "no target leads to %s, so nothing could be sent again; name it in the next of the target that sends the file", c.Address)
	}
	if c.Rule.Wait.OnSilence == flow.SilenceResends && delivered {
		l.checkSoleWait(c)
	}
	switch {
	case slices.ContainsFunc(l.connectors, func(other *connector) bool { return other.Answers == c.Address }):
	case c.Rule.ActsOnSilence():
		l.Errorf(c.given.Nearest("on_silence").Place, "no connector answers %s, so a refusal would be taken for silence; add one, such as an ack.match with for: %s", c.Address, c.Address.Name())
	default:
		l.Warnf(c.Place, "no connector answers %s, so each of its files would meet silence; add one, such as an ack.match with for: %s", c.Address, c.Address.Name())
	}
}

// checkSoleWait makes sure that a delivery has no wait beside this one, whose answer would show that the partner has the file.
func (l *loader) checkSoleWait(wait *connector) {
	way := reach(l.leadingTo(wait), func(c *connector) []*connector {
		if c.Delivers() {
			return nil
		}
		return l.leadingTo(c)
	})
	at := wait.given.Nearest("on_silence").Place
	for _, c := range l.connectors {
		if !way[c] {
			continue
		}
		if !c.Delivers() && !c.waits() && !c.Traits.KeepsPayload && c.Type.Role != flow.RoleSource {
			l.Errorf(at, "with %s between the target and this wait, a file could be sent again after its partner has answered; "+
				"put it before the target, or remove on_silence", c.Address)
			return
		}
		if other := l.waitBeside(wait, c, way); other != nil {
			l.Errorf(at, "a file could be sent again after its partner has answered at %s; keep one of the two waits, or remove on_silence", other.Address)
			return
		}
	}
}

// waitBeside returns another wait that c's next leads to without a further delivery, or nil. Those on the way to wait do not count.
func (l *loader) waitBeside(wait, c *connector, way map[*connector]bool) *connector {
	if len(c.Rule.Next) < 2 {
		return nil
	}
	reached := reach(c.blueSuccessors(), func(later *connector) []*connector {
		if later.Delivers() || later == wait {
			return nil
		}
		return later.blueSuccessors()
	})
	for _, other := range l.connectors {
		if reached[other] && other.waits() && other != wait && !way[other] {
			return other
		}
	}
	return nil
}

// getsWaitKeys looks no further back than a batch, which keeps only the headers that its members share.
func (l *loader) getsWaitKeys(wait *connector) bool {
	for earlier := range reach(l.leadingTo(wait), func(c *connector) []*connector {
		if c.Traits.Batch.Count > 1 {
			return nil
		}
		return l.leadingTo(c)
	}) {
		if earlier.Traits.GivesWaitKeys {
			return true
		}
	}
	return false
}

func (l *loader) markApproach(wait *connector) {
	for c := range reach([]*connector{wait}, l.leadingTo) {
		if c.Type.Role != flow.RoleSource {
			wait.Approach = append(wait.Approach, c.Address)
		}
	}
	slices.Sort(wait.Approach)
}

func (l *loader) markAnswerers(wait *connector) {
	matchers := slices.DeleteFunc(slices.Clone(l.connectors), func(c *connector) bool { return c.Answers != wait.Address })
	for c := range reach(matchers, l.leadingTo) {
		if c != wait {
			wait.Rule.AnsweredBy = append(wait.Rule.AnsweredBy, c.Address)
			c.Rule.BringsAnswersTo = append(c.Rule.BringsAnswersTo, wait.Address)
		}
	}
	for _, c := range matchers {
		wait.Rule.MatchedBy = append(wait.Rule.MatchedBy, c.Address)
	}
	slices.Sort(wait.Rule.AnsweredBy)
}

// leadingTo returns the connectors with a path of any colour to c.
func (l *loader) leadingTo(c *connector) []*connector {
	if l.predecessors == nil {
		l.predecessors = map[*connector][]*connector{}
		for _, from := range l.connectors {
			for _, e := range from.edges {
				l.predecessors[e.to] = append(l.predecessors[e.to], from)
			}
		}
	}
	return l.predecessors[c]
}

package console

import (
	"cmp"
	"fmt"
	"html/template"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
)

// words are the functions that templates call.
func (c *console) words() template.FuncMap {
	version := service.ThisBuild().Version
	return template.FuncMap{
		"asset":     func(name string) string { return assetPaths[name] },
		"link":      link,
		"connector": connectorPath,
		"look":      func(state any) badge { return badgeOf(fmt.Sprint(state)) },
		// Outside text goes through these, which spell out the marks that would reorder or hide it.
		"name":     display.Name,
		"line":     func(text string) string { return flow.Line(c.reword(text)) },
		"prose":    func(text string) string { return display.Prose(c.reword(text)) },
		"sentence": sentence,
		"mend":     mend,
		"version":  func() string { return version },
		"lower":    strings.ToLower,
		"number":   number,
		"half":     func(n int) string { return number(n / 2) },
		"plural":   flow.Plural,
		"size":     func(bytes int64) string { return flow.Size(bytes).String() },
		"took":     func(from, to time.Time) string { return flow.FormatDuration(to.Sub(from)) },
		"clock":    c.clock,
		"stamp":    func(t time.Time) string { return t.In(c.zone()).Format("2006-01-02T15:04:05.000Z07:00") },
		"zone":     c.zoneName,
		"offset":   c.zoneOffset,
		"deadline": func(d *engine.Deadline) string { return d.Warning(c.clock) },
	}
}

func (c *console) zone() *time.Location { return c.Engine.Config().Site.Timezone }

// clock leaves out what is the same as today.
func (c *console) clock(t time.Time) string {
	t, now := t.In(c.zone()), time.Now().In(c.zone())
	switch {
	case t.Year() != now.Year():
		return t.Format("2 Jan 2006 15:04")
	case t.YearDay() != now.YearDay():
		return t.Format("2 Jan 15:04:05")
	}
	return t.Format(time.TimeOnly)
}

func number(n int) string { return humanize.Comma(int64(n)) }

func sentence(text string) string {
	first, width := utf8.DecodeRuneInString(text)
	if width == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[width:]
}

func connectorPath(a flow.Address) string {
	return "/flows/" + url.PathEscape(a.Flow()) + "/" + url.PathEscape(a.Name())
}

// A badge is how a state shows: in words, in colour, and by an icon for those who cannot tell the colours.
type badge struct{ Label, Tone, Icon string }

var badges = map[string]badge{
	"succeeded":      {Tone: "good", Icon: "check"},
	"sent":           {Tone: "good", Icon: "check"},
	"refused":        {Tone: "bad", Icon: "cross"},
	"partly_refused": {Tone: "warn", Icon: "warning"},
	"active":         {Tone: "plain", Icon: "check"},
	"failed":         {Tone: "bad", Icon: "cross"},
	"has_failures":   {Tone: "bad", Icon: "cross"},
	"over_quota":     {Tone: "warn", Icon: "clock"},
	"down":           {Tone: "bad", Icon: "cross"},
	"error":          {Tone: "bad", Icon: "cross"},
	"retrying":       {Tone: "warn", Icon: "retry"},
	"warning":        {Tone: "warn", Icon: "warning"},
	"warn":           {Tone: "warn", Icon: "warning"},
	"unknown":        {Tone: "warn", Icon: "warning"},
	"parked":         {Tone: "warn", Icon: "warning"},
	"paused":         {Tone: "warn", Icon: "pause"},
	"waiting":        {Tone: "warn", Icon: "clock"},
	"awaiting_ack":   {Tone: "busy", Icon: "clock"},
	"queued":         {Tone: "busy", Icon: "clock"},
	"batched":        {Tone: "busy", Icon: "clock"},
	"running":        {Tone: "busy", Icon: "arrow"},
	"sending":        {Tone: "busy", Icon: "arrow"},
	"info":           {Tone: "plain", Icon: "info"},
}

func badgeOf(state string) badge {
	l := badges[state]
	return badge{sentence(strings.ReplaceAll(state, "_", " ")), cmp.Or(l.Tone, "calm"), cmp.Or(l.Icon, "dash")}
}

// A tab is one of a row of links that filter a page.
type tab struct {
	Label, Link string
	Count       int
	Current     bool
}

package batch

import (
	"cmp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/waybill-flow/waybill/connectors/kit/expression"
	"github.com/waybill-flow/waybill/flow"
)

type settings struct {
	Format string         `yaml:"format" required:"true" enum:"zip,lines,csv,json" doc:"zip has an entry for each member. lines has one after another, each ending in a line break. csv has their rows under one header, and json is an array of them."`
	Name   flow.Template  `yaml:"name" doc:"The batch's name, as a template in which .Received is when it closed, .Group its group and .Count the number of its members. Defaults to the connector's name, the group, the time and the end of the job's ID."`
	Group  expression.Key `yaml:"group" doc:"An expression, such as header[\"Customer\"]. Messages with the same value share a batch. An empty value throws."`

	Count    int           `yaml:"count" min:"1" max:"1000000" doc:"Closes a batch that has this many members. No batch has more than 1,000,000."`
	MaxSize  flow.Size     `yaml:"max_size" min:"1B" doc:"Closes a batch before it would grow past this size, counted without compression. A larger message makes a batch by itself."`
	Wait     time.Duration `yaml:"wait" min:"1ms" doc:"Closes a batch this long after its first member came."`
	Schedule flow.Cron     `yaml:"schedule" doc:"Closes the open batches at these times, as five cron fields in the flow file's timezone. A time that was missed is made up at the next start."`

	Entry     flow.Template `yaml:"entry" doc:"zip: a member's name in the archive, as a template. Defaults to the message's name. A name that is taken gets a number."`
	Header    *bool         `yaml:"header" doc:"csv: whether each member begins with a header. Unless you set it, each must, and a first row that looks like data fails."`
	Delimiter string        `yaml:"delimiter" doc:"csv: the character between fields, or the word tab. By default it is a comma, semicolon, tab or bar, whichever a member's first line has most of."`
}

func (s *settings) Check(flow.Site) (problems []flow.Problem) {
	timed := s.Wait > 0 || !s.Schedule.IsZero()
	switch {
	case !timed && s.Count == 0 && s.MaxSize == 0:
		problems = append(problems, flow.Problem{Text: "this batch would never close; add count, max_size, wait or schedule"})
	case !timed && s.Count != 1:
		problems = append(problems, flow.Problem{Warning: true,
			Text: "a batch that does not fill up would wait for ever, and nobody would be told; add wait or schedule"})
	}
	onlyFor := func(format, key string, given bool) {
		if given && s.Format != format {
			problems = append(problems, flow.Problem{Key: key, Text: key + " is only for format: " + format + "; remove it"})
		}
	}
	onlyFor("zip", "entry", !s.Entry.IsZero())
	onlyFor("csv", "header", s.Header != nil)
	onlyFor("csv", "delimiter", s.Delimiter != "")
	if entry := s.Entry.String(); strings.Contains(entry, ".Sequence") || strings.Contains(entry, ".Counter") {
		problems = append(problems, flow.Problem{Key: "entry", Text: "only the batch can draw a number, and not its entries; use it in name"})
	}
	if d := s.Delimiter; d != "" && d != "tab" && (utf8.RuneCountInString(d) != 1 || d == `"` || d == "\n" || d == "\r") {
		problems = append(problems, flow.Problem{Key: "delimiter", Text: "delimiter must be one character other than a quote or a line break, or the word tab"})
	}
	return problems
}

func (s *settings) Traits() flow.Traits {
	limits := flow.BatchLimits{Count: cmp.Or(s.Count, flow.MaxMembers), Size: s.MaxSize, Wait: s.Wait}
	if !s.Schedule.IsZero() {
		limits.Schedule = s.Schedule
	}
	return flow.Traits{Workers: 1, Repeat: flow.RepeatSafe, Batch: limits, NeedsOrder: s.Format != "zip"}
}

func (s *settings) format() format {
	switch s.Format {
	case "zip":
		return zipFormat{s.Entry}
	case "csv":
		f := csvFormat{header: s.Header == nil || *s.Header, stated: s.Header != nil}
		if s.Delimiter == "tab" {
			f.delimiter = '\t'
		} else if s.Delimiter != "" {
			f.delimiter, _ = utf8.DecodeRuneInString(s.Delimiter)
		}
		return f
	case "json":
		return jsonFormat{}
	}
	return linesFormat{}
}

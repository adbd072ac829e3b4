package alerts

import (
	"archive/zip"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/report"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/notify"
)

// The reports of the flow file leave by the outbox too, as a sink of their own, so that a large one holds up no
// alert. An entry names only its period. The figures and the list are read when it is sent.

// SinkReports is that sink's name.
const SinkReports = "reports"

// Most mail servers take 10 MB. A delivery is about 300 bytes of CSV, and a fifth of that in an archive.
const (
	mostPlainRows  = 20_000
	mostZippedRows = 90_000
)

// A ScheduledReport is one period of a report.
type ScheduledReport struct {
	report.Selection
	// Key says which report of the flow file it is.
	Key string `json:"key"`
}

// reportKey leaves out the recipients, so that mending an address frees a waiting mail and loses no period.
func reportKey(r config.Report) string {
	return fmt.Sprintf("%q", []string{r.Schedule.String(), r.Flow, r.Connector})
}

func (s *settings) reportRecipients(a Alert) (to []string) {
	for _, r := range s.cfg.Reports {
		if a.Report != nil && reportKey(r) == a.Report.Key {
			to = append(to, r.To...)
		}
	}
	return to
}

// postReports puts those that are due in the outbox, and returns when the next is.
func (s *Sink) postReports(ctx context.Context) (next time.Time, err error) {
	if s.opts.Send != nil {
		return next, nil // a drill looks at alerts only
	}
	cfg := s.known.cfg
	now := s.now().In(cfg.Site.Timezone)
	for _, r := range cfg.Reports {
		key := reportKey(r)
		since, err := s.store.ReportedUntil(ctx, key)
		if err != nil {
			return next, err
		}
		due := rules.LastOccurrence(r.Schedule, now)
		switch {
		case since.IsZero(): // the first report covers a whole period too
			err = s.store.PostReport(ctx, key, since, due)
		case due.After(since):
			a := s.known.reportAlert(r, since, due, now)
			err = s.store.PostReport(ctx, key, since, due, store.OutboxEntry{Sink: SinkReports, Created: now, Body: encode(Envelope{Alert: a})})
		}
		if err != nil {
			return next, err
		}
		next = flow.Earliest(next, r.Schedule.Next(now))
	}
	return next, nil
}

func (s *settings) reportAlert(r config.Report, since, due, now time.Time) Alert {
	selected := report.Selection{Flow: r.Flow, Connector: r.Connector, Since: since, Until: due.Add(-time.Nanosecond)}
	subject := "Delivery report"
	if of := cmp.Or(r.Connector, r.Flow); of != "" {
		subject += " for " + of
	}
	return Alert{
		ID: "report." + rand.Text(), At: now.UTC(), Report: &ScheduledReport{selected, reportKey(r)},
		Letter: notify.Letter{Subject: subject + ": " + selected.Period(s.cfg.Site.Timezone)},
	}
}

func (s *settings) reportChannel(st *store.Store) channel {
	client := notify.NewClient(*s.cfg.Site.SMTP)
	client.IdleTimeout = mailTimeout
	return channel{
		SinkReports,
		func(a Alert) bool { return len(s.reportRecipients(a)) > 0 },
		func(ctx context.Context, e *Envelope, _ time.Time) error {
			m := notify.Mail{ID: e.Alert.ID, Date: e.Alert.At, To: e.To, Letter: e.Alert.Letter}
			if err := fillReport(ctx, &m, report.Reader{Store: st, Config: s.cfg}, e.Alert.Report.Selection); err != nil {
				return err
			}
			return client.Send(ctx, m, &e.Progress)
		},
	}
}

// fillReport gives a mail its figures, and the deliveries as CSV.
func fillReport(ctx context.Context, m *notify.Mail, r report.Reader, selected report.Selection) error {
	rows, err := r.Summary(ctx, selected)
	if err != nil {
		return err
	}
	var sum report.Row
	for _, row := range rows {
		sum.Delivered += row.Delivered
		sum.Failed += row.Failed
		sum.Waiting += row.Waiting
	}
	var table strings.Builder
	if err := report.WriteTable(&table, rows); err != nil {
		return err
	}
	site := r.Config.Site
	m.Letter.Impact = fmt.Sprintf("%s delivered, %d failed and %d still waiting.", flow.Plural(sum.Delivered, "message"), sum.Failed, sum.Waiting)
	m.Letter.Body = table.String()
	if site.ConsoleURL != "" {
		m.Letter.Link = site.ConsoleURL + "/report?" + reportParameters(selected).Encode()
	}

	query := report.Query{Filter: selected.Filter()}
	writeCSV := func(w io.Writer) error {
		return report.WriteDeliveries(w, r.Deliveries(ctx, query, "", 0), site.Timezone)
	}
	listed := 0
	for _, err := range r.Deliveries(ctx, query, "", 0) {
		if err != nil {
			return err
		}
		listed++
		if listed > mostZippedRows {
			break
		}
	}
	name := "deliveries-" + selected.Since.In(site.Timezone).Format(time.DateOnly) + ".csv"
	switch {
	case listed <= mostPlainRows:
		m.Attachments = []notify.Attachment{streamed(name, writeCSV)}
	case listed <= mostZippedRows:
		m.Attachments = []notify.Attachment{streamed(name+".zip", zipped(name, m.Date, writeCSV))}
	default:
		m.Letter.Add(notify.Fact{Label: "List", Text: "The deliveries are too many for a mail. For them as CSV, run:", Command: listCommand(selected)})
		m.Letter.Locate(site)
	}
	return nil
}

func reportParameters(s report.Selection) url.Values {
	values := url.Values{"since": {s.Since.Format(time.RFC3339Nano)}, "until": {s.Until.Format(time.RFC3339Nano)}}
	if s.Flow != "" {
		values.Set("flow", s.Flow)
	}
	if s.Connector != "" {
		values.Set("connector", s.Connector)
	}
	return values
}

func listCommand(s report.Selection) string {
	command, values := "waybill deliveries --csv", reportParameters(s)
	for _, flag := range []string{"flow", "connector", "since", "until"} {
		if values.Has(flag) {
			command += " --" + flag + " " + notify.ShellWord(values.Get(flag))
		}
	}
	return command
}

func streamed(name string, write func(io.Writer) error) notify.Attachment {
	return notify.Attachment{Name: name, Open: func() (io.ReadCloser, error) { return report.Stream(write), nil }}
}

// zipped writes an archive whose only entry is what write writes.
func zipped(name string, modified time.Time, write func(io.Writer) error) func(io.Writer) error {
	return func(w io.Writer) error {
		archive := zip.NewWriter(w)
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: modified})
		if err != nil {
			return err
		}
		if err := write(entry); err != nil {
			return err
		}
		return archive.Close()
	}
}

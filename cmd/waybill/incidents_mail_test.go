package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// The days that these mails take pass on a drill's clock.
func TestMailsThatFollowAFailure(t *testing.T) {
	s := newSite(t)
	s.write("flows.yaml", `
smtp: {host: smtp.example.com, from: waybill@example.com}
alerts: {to: admin@example.com}
defaults: {retry: {max_attempts: 1}}
flows:
  f:
    connectors:
      in: {type: folder.receive, path: ./in, next: acme}
      acme: {type: folder.send, path: ./acme, on_error: tell}
      tell: {type: notify, to: ops@example.com, burst: 1}
tests:
  - name: failed files remind daily, of those that are left
    files: [{name: a.xml}, {name: b.xml}]
    partners: {acme: denied}
    operator: {at: 1h, does: cancel, connector: acme, name: a.xml}
    expect:
      - {at: 23h, alerts: 1}
      - {at: 25h, alerts: 1, subject: "1 file not delivered (still, after 1d)", body: [b.xml, waybill retry]}
      - {at: 49h, alerts: 1, subject: "(still, after 2d)"}
      - {at: 49h, alerts: none, subject: still, body: a.xml}
  - name: a probe finds the partner back, with nothing to send
    files: {name: a.xml, count: 5}
    partners: {acme: {fails: unreachable, for: 3h}}
    expect:
      - {at: 2h59m, alerts: none, subject: working again}
      - {at: 3h10m, alerts: 1, subject: "working again, but 5 files not delivered", body: To send them now}
      - {at: 20h, alerts: 2}
  - name: a partner who fails again at once is said to be back when it is
    files: [{name: a.xml}, {name: b.xml, at: 20m}, {name: c.xml, at: 22m}, {name: d.xml, at: 2h}]
    partners: {acme: [{fails: temporary, name: a.xml}, {fails: temporary, name: c.xml}]}
    expect:
      - {at: 1h59m, alerts: none, subject: working again}
      - {at: 3h, alerts: 1, subject: "working again, but 2 files not delivered"}
  - name: a red path's digest has each cause
    files: [{name: a.xml}, {name: b.xml, at: 10s}, {name: c.xml, at: 10s}]
    partners: {acme: [{fails: rejected, name: c.xml, cause: too heavy}, {fails: rejected, cause: no price}]}
    expect:
      - {at: 10m, mail: 1, to: ops@example.com, subject: 2 more files, body: [no price, too heavy]}
`)
	s.contains(s.run("test"), "4 drills passed")
}

func TestWhoHearsTheEnd(t *testing.T) {
	s := newIncidentSite(t, incidentFlows+"      quiet: {type: http.send, url: ECHO, alerts: false, on_error: tell}\n")
	s.start()
	quiet := s.submit("f/quiet", "order.xml", "403")
	job := s.submit("f/brief", "note.xml", "403")
	s.letter("ops", "[FAILED] f/quiet")
	s.letter("admin", "[FAILED] f/brief")
	s.eventually("the mail is on record", func() bool { return s.whole(quiet).Counts.Succeeded == 1 })
	s.eventually("no alert waits", func() bool { return s.site.status().Outbox.Pending == 0 })
	s.wantIncidents("f/quiet")

	s.edit("gone@example.com", "New <new@example.com>")
	s.reload()
	s.status.Store(http.StatusOK)
	s.retry(store.Filter{Status: string(record.Failed)})
	s.await(job, record.StatusSucceeded)
	s.letter("ops", "[RESOLVED] f/quiet: 1 failed file delivered", "order.xml")
	s.letter("admin", "[RESOLVED] f/brief")
	s.letter("new", "[WARNING] f/brief: 1 file failed (over already)")
	s.lacks(strings.Join(s.letters("new"), ""), "RESOLVED")
	s.lacks(strings.Join(s.letters("admin"), ""), "f/quiet", "over already")
}

func TestNoMailAsksForADeliveredFileAgain(t *testing.T) {
	s := newIncidentSite(t, incidentFlows+`      paid: {type: folder.send, path: ./paid, next: [unpack, book]}
      unpack: {type: unzip, next: brief, on_error: tell}
      book: {type: split, format: csv, next: brief, on_error: tell}
`)
	s.start()
	s.submit("f/paid", "pay.csv", "iban,amount\na,1\nb,2,3\n")
	for _, to := range []string{"admin", "ops"} {
		for at, command := range map[string]string{"f/unpack": "retry", "f/book": "cancel"} {
			text := s.letter(to, "[FAILED] "+at, "failed after delivery to f/paid", "waybill "+command)
			s.lacks(text, "not delivered", "corrected", "sent again")
		}
	}
}

func TestLateRowsAreItemsOfTheirFile(t *testing.T) {
	s := newIncidentSite(t, incidentFlows+`      lines: {type: split, format: lines, next: late}
      late: {type: http.send, url: ECHO, warn_after: 1s}
`)
	s.start()
	s.pause("f/late")
	s.submit("f/lines", "prices.txt", "a\nb\n")
	s.lacks(s.letter("admin", "f/late: items are taking too long", "prices.txt (item 1)"), "files")
}

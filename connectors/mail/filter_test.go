package mail

import (
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

func TestOddSpellingsFitTheFilter(t *testing.T) {
	f := newFilter(&settings{From: []string{"billing@acme.example"}, Subject: "Gebühr Mai"})
	const from, subject = "From: billing@acme.example\nSubject: ", "Subject: Gebühr Mai\nFrom: "
	for header, want := range map[string]bool{
		from + "Gebu\u0308hr Mai":                              true,
		from + "Gebühr\u00a0 Mai":                              true,
		from + "Gebuhr Mai":                                    false,
		subject + "Acme billing@acme.example":                  true,
		subject + "'billing@acme.example'":                     true,
		subject + "=?utf-8?Q?A_=3Cbilling=40acme.example=3E?=": true,
		subject + "billing@acme.example x@other.example":       false,
		subject + "billing@acme.example <x@other.example>":     false,
	} {
		e, err := readEnvelope(strings.NewReader(header + "\n\n"))
		if err != nil || f.wantsMail(e) != want {
			t.Errorf("%q: got %v and %v, want it taken: %v", header, e, err, want)
		}
	}
}

func TestIncludeGoesByTheTypeOfAFileWithoutAnEnding(t *testing.T) {
	r := &receiver{filter: newFilter(&settings{Include: []string{"*.pdf"}})}
	for field, want := range map[string]int{"application/pdf; name=b": 1, "text/csv; name=b": 0, "application/pdf; name=b.exe": 0} {
		found, err := r.readMail(mail{}, strings.NewReader("Content-Type: "+field+"\n\nx"), discard)
		if err != nil || found.wanted != want {
			t.Errorf("%s: got %+v and %v", field, found, err)
		}
	}
}

func TestADateKeepsItsZone(t *testing.T) {
	for zone, want := range map[string]string{"EST": "-05:00", "PDT": "-07:00", "-0500 (EST)": "-05:00", "+0800 (CST)": "+08:00", "GMT": "Z"} {
		e, err := readEnvelope(strings.NewReader("Date: Mon, 4 Jan 2027 09:30:00 " + zone + "\n\n"))
		if got := e.header("", time.Time{})["Mail-Date"]; err != nil || got != "2027-01-04T09:30:00"+want {
			t.Errorf("%s: got %s and %v", zone, got, err)
		}
	}
}

func TestAnUnwantedOutlookMailIsTold(t *testing.T) {
	if (contents{wanted: 1, unwanted: []string{"Invoice.MSG"}}).sealed(mail{}) == nil {
		t.Error("nobody hears of it")
	}
}

func TestCheckWarnsOfPatternsThatFitNothing(t *testing.T) {
	for pattern, warned := range map[string]bool{".xml": true, "*.xml, *.pdf": true, "*.xml;*.pdf": true, "{*.xml,*.pdf}": false, "a, b.xml": false} {
		s := settings{Host: "localhost", Password: "x", Mailbox: "INBOX", Include: []string{pattern}}
		if problems := s.Check(flow.Site{}); (len(problems) == 1) != warned {
			t.Errorf("%s: got %v", pattern, problems)
		}
	}
}

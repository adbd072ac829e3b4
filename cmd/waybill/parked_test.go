package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/connectors/as2/as2test"
	"github.com/waybill-flow/waybill/connectors/as2/certs"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

func (s *site) parked() string {
	var names []string
	for _, c := range s.status().Connectors {
		if c.Parked && c.CannotStart != nil {
			names = append(names, c.Connector.Name())
		}
	}
	return strings.Join(names, " ")
}

func TestAConnectorThatCannotStartIsParked(t *testing.T) {
	s := newSite(t)
	mailbox, listen := smtptest.New(t, smtptest.Options{}), fmt.Sprint("127.0.0.1:", s.freePort())
	party := must(as2test.NewParty("US"))
	s.must(certs.Save(party.Identity, s.path("us")))
	s.write("garbled.asc", "this is no key")
	us := func(id string) string { return "{id: " + id + ", certificate: us.crt, key: us.key}" }
	send := func(name, from, certificate string) string {
		return fmt.Sprintf(`%s: {type: as2.send, url: "http://%s/as2", local: %s, partner: {id: US, certificate: %s}}`,
			name, listen, us(from), certificate)
	}
	s.flows(mailSettings(mailbox.Settings().Port)+"\nlisten: "+listen,
		"acme: {type: as2.receive, local: "+us("US")+", partner: {id: ACME, certificate: acme.crt}, next: out}",
		"bolt: {type: as2.receive, local: "+us("US")+", partner: {id: BOLT, certificate: us.crt}, next: out}",
		send("as-acme", "ACME", "us.crt"), send("as-bolt", "BOLT", "us.crt"), send("later", "BOLT", "acme.crt"),
		`hook: {type: http.receive, path: /hooks/acme, auth: {bearer: "${file:acme.token}"}, next: out}`,
		`rest: {type: http.receive, path: /hooks/*, auth: none, next: out}`,
		"seal: {type: pgp.encrypt, public_key: garbled.asc, next: out}",
		`bank: {type: sftp.send, host: 127.0.0.1, port: 1, username: us, password: "${UNSET_BANK_PASSWORD}", host_key: unknown, path: /in}`,
		`server: {type: sftp.server, listen: "127.0.0.1:0", users: [{username: acme, authorized_keys: ["${file:garbled.asc}"]}], next: out}`,
		"out: {type: folder.send, path: out}")
	post := func() int {
		request := must(http.NewRequest(http.MethodPost, "http://"+listen+"/hooks/acme", strings.NewReader("order")))
		request.Header.Set("Authorization", "Bearer a-long-token-of-acme")
		response, err := http.DefaultClient.Do(request)
		s.must(err)
		defer response.Body.Close()
		return response.StatusCode
	}
	s.contains(s.exits(2, "check"), "acme.crt", "acme.token", "garbled.asc", "UNSET_BANK_PASSWORD")
	s.contains(s.exits(1, "run", "--once"), "f/acme could not start")

	s.start()
	if got := s.parked(); got != "acme later hook seal bank server" {
		t.Errorf("these are parked: %s", got)
	}
	s.contains(s.mail(mailbox, "f/acme: cannot start").Text, "acme.crt", "Nothing is lost")
	for _, at := range []string{"as-acme", "as-bolt", "later"} {
		s.submitFile("f/"+at, at+".edi", "from "+at)
	}
	s.job("as-bolt.edi", record.StatusSucceeded)
	refused := s.job("as-acme.edi", record.StatusRetrying)
	s.contains(s.run("show", refused.ID), "503")
	if status := post(); status != http.StatusServiceUnavailable {
		t.Errorf("a parked http.receive answers %d", status)
	}

	// A reload may leave connectors parked, but parks no more.
	s.run("reload")
	sound := s.read("flows.yaml")
	s.write("flows.yaml", strings.Replace(sound, "BOLT, certificate: us.crt}", "BOLT, certificate: bolt.crt}", 1))
	s.contains(s.exits(2, "reload"), "bolt.crt")
	s.write("flows.yaml", sound)

	s.write("acme.crt", s.read("us.crt"))
	s.write("acme.token", "a-long-token-of-acme")
	s.eventually("they start by themselves", func() bool { return s.parked() == "seal bank server" })
	s.run("retry", refused.ID)
	s.eventually("all has arrived", func() bool {
		return s.read("out/as-acme.edi") == "from as-acme" && s.read("out/later.edi") == "from later"
	})
	if status := post(); status != http.StatusAccepted {
		t.Errorf("the mended http.receive answers %d", status)
	}
	s.mail(mailbox, "f/acme: no longer parked")

	// What was mended while Waybill was stopped ends its incident too.
	s.stop()
	s.env = []string{"UNSET_BANK_PASSWORD=open-sesame"}
	s.start()
	s.eventually("two incidents are left", func() bool { return s.status().Incidents == 2 })
	s.contains(s.run("status"), "f/seal cannot start", "garbled.asc")
}

func TestSilenceAtAParkedSourceIsNoAnswer(t *testing.T) {
	s := newSite(t)
	s.flows(fmt.Sprint("listen: 127.0.0.1:", s.freePort()),
		"pay: {type: folder.send, path: out, next: answer}", "answer: {type: ack.wait, key: name, within: 50ms, on_silence: succeed}",
		`bank: {type: http.receive, path: /refusals, auth: {bearer: "${file:bank.token}"}, next: refusal}`,
		"refusal: {type: ack.match, for: answer, key: name, refused: 'true'}")
	s.start()
	s.submitFile("f/pay", "payment.xml", "x")
	s.contains(s.run("show", s.job("payment.xml", record.StatusFailed).ID), "but f/bank cannot start")
}

func TestAParkedConnectorsWorkGoesToAnotherNode(t *testing.T) {
	a, b, _ := twoNodes(t)
	for _, node := range []*consoleSite{a, b} {
		node.edit("acme: {type: http.send,", `acme: {type: http.send, auth: {bearer: "${file:acme.token}"},`)
	}
	b.write("acme.token", "a-long-token-of-acme")
	a.mend()
	a.start()
	job := a.submit("invoices/acme", "a.xml", "<invoice/>")
	b.start()
	a.await(job, record.StatusSucceeded)
	if here, there := a.parked(), b.parked(); here != "acme" || there != "" {
		t.Errorf("the nodes have parked %q and %q", here, there)
	}
}

func TestStatusAndCheckTakeFilters(t *testing.T) {
	s := newSite(t)
	s.write("flows.yaml", `console: {listen: 127.0.0.1:0}
flows:
  f:
    connectors:
      acme: {type: folder.send, path: out}
      bolt: {type: http.send, url: "http://127.0.0.1:1"}
  g:
    connectors:
      acme: {type: folder.send, path: failed}
      seal: {type: pgp.encrypt, public_key: missing.asc, next: acme}
`)
	type checked struct{ Endpoints []struct{ Endpoint string } }
	if got := fmt.Sprint(ask[checked](s, "check", "--connect", "--connector", "acme").Endpoints); got != "[{f/acme} {g/acme}]" {
		t.Errorf("check tried %s", got)
	}
	s.contains(s.exits(1, "check", "--connect", "--flow", "f"), "1 of 2 endpoints failed", "warning: ")
	s.contains(s.exits(2, "check", "--connect", "--flow", "g"), "missing.asc")
	s.contains(s.exits(2, "check", "--connect", "--flow", "h"), "no connector fits --flow h")
	s.contains(s.exits(2, "check", "--flow", "f"), "add --connect")

	s.start()
	for want, filter := range map[string][]string{
		"f/acme g/acme": {"--connector", "acme"}, "f/acme f/bolt": {"--flow", "f"},
		"g/acme": {"--flow", "g", "--connector", "acme"}, "g/seal": {"--connector", "g/seal"},
	} {
		var got []string
		for _, c := range ask[api.Status](s, append([]string{"status"}, filter...)...).Connectors {
			got = append(got, string(c.Connector))
		}
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("status %v lists %v", filter, got)
		}
	}
	s.contains(s.exits(2, "status", "--connector", "acne"), "no connector fits")
	s.contains(s.exits(2, "status", "--flow", ""), "--flow is empty")
}

package edi_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors"
	"github.com/waybill-flow/waybill/connectors/edi"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

const (
	invoice        = "ST*810*1~BIG*20300107*INV-1~SE*3*1~"
	shipment       = "ST|856|9\nBSN|00|S-1\nSE|0|9\n"
	edifactInvoice = `{"segments": [["UNH", "", ["INVOIC", "D", "96A", "UN"]], ["FTX", "it's 1+1?", "Müller", 19.90, ""]]}`
	parties        = `local: "ZZ:US", partner: "ZZ:ACME"`
)

func setCounter(r rig, name string, next int64) {
	r.t.Helper()
	if err := r.SetCounter(r.t.Context(), engine.CounterChange{Counter: store.Counter{Name: name, Next: next}, Force: true}); err != nil {
		r.t.Fatal(err)
	}
}

func TestABatchSharesAnEnvelope(t *testing.T) {
	r := start(t, "x12")
	setCounter(r, "x12 interchange ZZ:US to ZZ:ACME", 5000)
	setCounter(r, "x12 group ZZ:US to ZZ:ACME", 70)
	r.is(r.Deliver("f/wrap", "bad", edited(invoice, "SE*3", "SE*4")), "wrap", record.Failed, "document 1, segment 3: SE has the count")
	for _, text := range []string{invoice, "ST*856*1~BSN*00*S-1~SE**~", invoice} {
		r.Deliver("f/gather", "part", text)
	}
	same(t, "the envelope", r.sent("f/acme"),
		"ISA*00*          *00*          *ZZ*US             *ZZ*ACME           *300107*0900*U*00401*000005000*0*P*>~"+
			"GS*IN*US*ACME*20300107*0900*70*X*004010~ST*810*0001~BIG*20300107*INV-1~SE*3*0001~ST*810*0002~BIG*20300107*INV-1~SE*3*0002~GE*2*70~"+
			"GS*SH*US*ACME*20300107*0900*71*X*004010~ST*856*0003~BSN*00*S-1~SE*3*0003~GE*1*71~IEA*2*000005000~")

	job := r.Jobs(store.Filter{Ref: "5000"})[0].ID
	r.is(job, "wrap", record.Succeeded, "3 documents (810, 856) from ZZ:US to ZZ:ACME, in interchange 000005000")
	r.receive(fromAcme(1, groupOf("FA", 1, a997("IN*70", "AK9*A*2*2*2"))))
	r.is(job, "wait", record.AwaitingAck)
	r.receive(fromAcme(2, groupOf("FA", 2, a997("SH*71", "AK9*A*1*1*1"))))
	r.is(job, "wait", record.Succeeded)
}

func TestWrap(t *testing.T) {
	for _, c := range []struct{ keys, text, want string }{
		{"standard: x12", shipment, "~ST*856*0001~BSN*00*S-1~SE*3*0001~"},
		{"standard: x12, test: true, request_ack: true, line_end: crlf", invoice, "*000000001*1*T*>~\r\nGS"},
		{"standard: x12, group: {sender: SALES, receiver: PAY, functional_id: XY}", invoice, "~GS*XY*SALES*PAY*"},
		{`standard: x12, separators: {element: "|", terminator: "\n"}`, invoice, "\nBIG|20300107|INV-1\nSE|3|0001\n"},
		{"standard: x12", "ST*837*1*005010X222A1~SV1*HC:99213*a^b~SE*3*1~", "*^*00501*000000001*0*P*:~"},
		{"standard: x12", `[{"segments": [["ST", "810"], ["BIN", "", {"base64": "fgoq"}], ["SE", "99"]]}]`, "~BIN*3*~\n*~SE*3*0001~"},
		{"standard: edifact", edifactInvoice, "+1++++1'UNH+1+INVOIC:D:96A:UN'FTX+it?'s 1?+1??+M\xfcller+19.90'UNT+3+1'UNZ+1+1'"},
		{"standard: edifact, syntax: UNOW:4, test: true", edifactInvoice, "UNA:+.?*'UNB+UNOW:4+US:ZZ+ACME:ZZ+20"},
		{"standard: edifact, version: D01B, group: {}", "UNH+7+DESADV'BGM+a?:b'UNT+3+7'", "+1+UN+D:01B'UNH+1+DESADV:D:01B:UN'BGM+a?:b'UNT+3+1'UNE+1+1'UNZ+1+1'"},

		{"standard: x12", `{"segments": [["ST", "810"], ["N1", "", "A*B"]]}`, `document 1, segment 2: N102 holds the separator "*"`},
		{"standard: x12", `{"segments": [["ST", "810"], ["N1", true]]}`, `document 1, segment 2: N101 must be a text`},
		{"standard: x12", edited(shipment, "S-1", "S~1"), `BSN02 holds the separator "~"`},
		{"standard: x12", `{"segments": [["ST", "810"], ["N1", "A\nB"]]}`, "line end"},
		{"standard: x12", `{"segments": [["ST", "810"], ["N1", {"repeats": ["a", "b"]}]]}`, "N101 has repeats"},
		{"standard: x12", `{"segments": [["ST", "810"], ["GE", "1"]]}`, "GE comes before its SE"},
		{"standard: x12", invoice + "ST*810*2~BIG*1~", "document 2, segment 2: it ends without its SE"},
		{"standard: x12", invoice + twoOrders, `begins with "ISA"`},
		{"standard: x12", edited(invoice, "810", "123"), "set group.functional_id"},
		{"standard: x12", edifactInvoice, "where x12 needs ST"},
		{"standard: edifact, syntax: UNOA:3", edifactInvoice, "FTX02 holds a character that UNOA does not have"},
		{"", invoice, "the connector cannot make one"},
		{"", twoOrders, "not what standard, local and partner say"},
		{"standard: x12", "[]", "holds no document"},
	} {
		r := process(t, edi.Wrap, "{"+parties+", "+c.keys+"}", c.text)
		holds(t, c.keys, fmt.Sprint(r.passed, r.failure), c.want)
	}
}

func TestAFileWithItsEnvelopeIsCheckedAndUnchanged(t *testing.T) {
	both := edited(twoOrders, " ", "") + "\r\n" + twoMessages
	same(t, "passed", process(t, edi.Wrap, "{}", both).passed, both)
	r := process(t, edi.Wrap, "{}", edited(both, "UNT+3+2", "UNT+2+2"))
	holds(t, "the failure", fmt.Sprint(r.passed, r.failure), "[] ORDERS 2 in interchange R905")
}

func a997(group string, segments ...string) string {
	return fmt.Sprintf("ST*997*0001~AK1*%s~%s~SE*%d*0001~", group, strings.Join(segments, "~"), len(segments)+3)
}

func contrl(segments ...string) string {
	return fmt.Sprintf("UNB+UNOC:3+ACME:ZZ+US:ZZ+300107:1000+9'UNH+1+CONTRL:D:3:UN'%s'UNT+%d+1'UNZ+1+9'", strings.Join(segments, "'"), len(segments)+2)
}

func TestReconciling(t *testing.T) {
	in997 := func(group string, segments ...string) string {
		return fromAcme(1, groupOf("FA", 1, a997(group, segments...)))
	}
	ta1 := func(code string) string { return edited(fromAcme(1), "IEA", "TA1*00000000N*300107*0900*"+code+"~IEA") }
	const uci = "UCI+N+US:ZZ+ACME:ZZ+"
	rigs := map[bool]rig{true: start(t, "x12"), false: start(t, "edifact")}
	for _, c := range []struct {
		answer string
		state  record.StepState
		words  string
	}{
		{in997("IN*00000000N", "AK9*A*1*1*1"), record.Succeeded, "accepted"},
		{in997("IN*N", "AK2*810*000N", "AK3*BIG*2**8", "AK5*E", "AK9*E*1*1*1"), record.Succeeded,
			"accepted with errors; 810 0002 is accepted with errors: BIG at segment 2: elements are in error (code 8)"},
		{in997("IN*N", "AK2*810*0001", "AK5*A", "AK2*810*0002", "AK4*3**7*XX", "AK5*R*5", "AK9*P*2*2*1"), record.Failed,
			`only 1 of 2 documents accepted; 810 0002 is rejected: element 3 "XX": invalid code value (code 7), segments are in error (code 5)`},
		{in997("IN*N", "AK9*R*1*1*0*2"), record.Failed, "the group is rejected: the version is not supported (code 2)"},
		{edited(in997("IN*N", "AK2*810*0001", "IK5*R*I5", "AK9*A*1*1*1"), "ST*997", "ST*999"), record.Failed, "implementation guide (code I5)"},
		{edited(in997("IN*N", "AK9*A*1*1*1"), "ACME", "EVIL"), record.AwaitingAck, ""},
		{in997("IN*N", "AK9*?*1*1*1"), record.AwaitingAck, ""},
		{ta1("R*009"), record.Failed, "a TA1 rejects the interchange: unknown receiver (code 009)"},
		{ta1("A*000"), record.AwaitingAck, ""},
		{contrl(uci + "7"), record.Succeeded, "accepted"},
		{contrl(edited(uci, "N", "000N") + "8"), record.AwaitingAck, ""},
		{contrl(uci + "4+23+UNB"), record.Failed, "the interchange is rejected: unknown sender (code 23) in UNB"},
		{contrl(uci+"7", "UCM+1+INVOIC:D:96A:UN+4", "UCS+2", "UCD+39+3:1"), record.Failed, "INVOIC 1 is rejected: segment 2, element 3: too long (code 39)"},
		{contrl(uci+"7", "UCM+0N+INVOIC:D:96A:UN+7", "UCS+2+15"), record.Succeeded, "accepted with errors"},
		{contrl("UCI+N+THEM:ZZ+ACME:ZZ+7"), record.AwaitingAck, ""},
	} {
		isX12 := strings.HasPrefix(c.answer, "ISA")
		r := rigs[isX12]
		job := r.Deliver("f/wrap", "invoice", map[bool]string{true: invoice, false: edifactInvoice}[isX12])
		n := fmt.Sprint(len(r.sent("f/acme")))
		r.receive(edited(c.answer, "0N", "0"+n, "*N~", "*"+n+"~", "+N+", "+"+n+"+"))
		r.is(job, "wait", c.state, c.words)
		if c.state == record.AwaitingAck {
			r.Advance(time.Hour)
			r.is(job, "wait", record.Failed, "within 1h")
		}
		r.got("f/erp", 0)
		r.got("f/acks", 0)
	}
}

func TestCheck(t *testing.T) {
	for keys, want := range map[string]string{
		"": "",
		"standard: x12, version: 004010, " + parties:    "",
		"standard: x12, version: 4010":                  "as in GS08",
		"standard: edifact, version: 3":                 "such as D96A",
		"standard: x12, local: US":                      "as in ZZ:US",
		`standard: x12, partner: "ZZ:A*B"`:              "partner holds a separator",
		`standard: x12, partner: "ZZ:0123456789012345"`: "15 ASCII characters",
		`standard: x12, separators: {element: "~"}`:     "two separators",
		`standard: x12, separators: {element: "||"}`:    "one character",
		"test: true": "need standard",
	} {
		path := filepath.Join(t.TempDir(), "flows.yaml")
		text := "flows:\n  f:\n    connectors:\n      in: {type: http.receive, path: /in, auth: none, next: wrap}\n" +
			"      wrap: {type: edi.wrap, next: wait, " + keys + "}\n      wait: {type: ack.wait, within: 1h}\n"
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, problems := config.Load(path, connectors.All())
		if !strings.Contains(fmt.Sprint(problems), want) || (cfg == nil) == (want == "") {
			t.Errorf("with %q the problems are %v, want %q", keys, problems, want)
		}
	}
}

func TestAMistypedCounterIsNotSet(t *testing.T) {
	r := start(t, "x12")
	for name, known := range map[string]bool{"x12 interchange ZZ:US to ZZ:ACME": true, "x12 interchange ZZ:US to ZZ:ACEM": false, "X12 group ZZ:US to ZZ:ACME": false} {
		err := r.SetCounter(t.Context(), engine.CounterChange{Counter: store.Counter{Name: name, Next: 5000}})
		if (err == nil) != known {
			t.Errorf("%s: %v", name, err)
		}
	}
}

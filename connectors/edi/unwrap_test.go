package edi_test

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/connectors/edi"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

func TestEachDocumentGetsAnEnvelopeAndTheGroupA997(t *testing.T) {
	r := start(t, "x12")
	r.Partner("f/acks").Fails(flow.Temporary)
	job := r.receive(twoOrders)
	r.Crash()
	r.Start("")
	r.Advance(90 * time.Second)
	same(t, "documents", r.sent("f/erp"), fromAcme(1, groupOf("PO", 1, order(1))), fromAcme(2, groupOf("PO", 2, order(2))))
	const answer = "ISA*00*          *00*          *ZZ*US             *ZZ*ACME           *300107*0900*U*00401*000000001*0*P*>~" +
		"GS*FA*SALES*BUYING*20300107*0900*1*X*004010~ST*997*0001~AK1*PO*17~AK2*850*0001~AK5*A~AK2*850*0002~AK5*A~AK9*A*2*2*2~" +
		"SE*8*0001~GE*1*1~IEA*1*000000001~"
	same(t, "the 997 and its retry", r.sent("f/acks"), answer, answer)
	want := flow.Header{
		"Content-Type": "application/edi-x12", "Edi-Standard": "x12", "Edi-Sender": "ZZ:ACME", "Edi-Receiver": "ZZ:US", "Edi-Test": "false",
		"Edi-Interchange": "000000905", "Edi-Group": "17", "Edi-Type": "850", "Edi-Version": "004010", "Edi-Number": "0002",
	}
	if got := r.Partner("f/erp").Sends()[1].Header; !maps.Equal(got, want) {
		t.Errorf("the headers are %v", got)
	}
	r.is(job, "open", record.Succeeded, "2 documents (850) from ZZ:ACME to ZZ:US, in interchange 000000905; acknowledged: accepted (997)")
	for ref, want := range map[string]int{"000000905": 1, "905": 1, "17": 1, "0002": 1, "906": 0} {
		if jobs := r.Jobs(store.Filter{Ref: ref}); len(jobs) != want {
			t.Errorf("the ref %s finds %d jobs", ref, len(jobs))
		}
	}

	r.Deliver("f/wrap", "invoice", invoice)
	holds(t, "what is wrapped next", r.sent("f/acme")[0], "*000000002*0*P*>~", "*2*X*004010~ST*810*0002~")
}

func TestFilesAsPartnersSendThem(t *testing.T) {
	everyEighty := regexp.MustCompile(`(.{80})`)
	plain := []string{fromAcme(1, groupOf("PO", 1, order(1))), fromAcme(2, groupOf("PO", 2, order(2)))}
	for name, c := range map[string]struct {
		text string
		// separators turn plain into what is expected.
		separators []string
	}{
		"a mark and padding": {text: "\xef\xbb\xbf" + twoOrders + "   \r\n\x1a"},
		"wrapped":            {text: everyEighty.ReplaceAllString(twoOrders, "$1\r\n")},
		"unpadded":           {text: edited(twoOrders, " ", "", "000000905*", "905*")},
		"no last terminator": {text: strings.TrimSuffix(twoOrders, "~")},
		"a TA1 first":        {text: edited(twoOrders, "~GS", "~TA1*000000001*300105*0900*A*000~GS")},
		"two interchanges":   {text: fromAcme(7, groupOf("PO", 1, order(1))) + "\n" + fromAcme(8, groupOf("PO", 1, order(2)))},
		"line ends":          {separators: []string{"~", "~\r\n"}},
		"only line ends":     {separators: []string{"~", "\r\n", "*", "|"}},
		"control characters": {separators: []string{"~", "\x85", "*", "\x1d", ">", "\x1f"}},
		"several bytes":      {separators: []string{"~", "…"}},
	} {
		if c.text == "" {
			c.text = edited(twoOrders, c.separators...)
		}
		r := process(t, edi.Unwrap, "acknowledge: acks", c.text)
		same(t, name, r.passed, edited(plain[0], c.separators...), edited(plain[1], c.separators...))
		same(t, name+": failures", r.causes)
		holds(t, name, strings.Join(r.acks, ""), edited("~AK2*850*0002~AK5*A~", c.separators...))
	}
}

func TestABadEnvelopeFailsAlone(t *testing.T) {
	twoGroups := fromAcme(905, groupOf("PO", 17, order(1), order(2)), groupOf("PO", 18, order(3)))
	grouped := edited(twoMessages, "'UNH+1", "'UNG+ORDERS+BUYING+SALES+300106:1700+4+UN+D:96A'UNH+1", "UNZ+2", "UNE+2+4'UNZ+1")
	for _, c := range []struct {
		text, old, new string
		passed         int
		cause, ack     string
	}{
		{twoGroups, "SE*3*0002", "SE*4*0002", 2, `850 0002 in interchange 000000905 from ZZ:ACME: segment 8 (SE) has the count "4"`, "AK5*A~AK2*850*0002~AK5*R*4~AK9*P*2*2*1~"},
		{twoGroups, "SE*3*0002", "SE*3*0009", 2, `segment 8 (SE) has the control number "0009"`, "AK5*R*3~"},
		{twoGroups, "SE*3*0003~", "", 2, "without its SE", "AK5*R*2~AK9*R*1*1*0~"},
		{twoGroups, "*0002", "*0001", 2, "segment 6 (ST) has the control number of an earlier document", "AK5*R*23~"},
		{twoGroups, "PO-2~SE*3", "PO~-2~SE*4", 2, "segment 8 () has no tag", "AK5*R*5~"},
		{twoGroups, "GE*2*17", "GE*3*17", 1, "group 17 of interchange 000000905 from ZZ:ACME: segment 9 (GE)", "AK5*R~AK9*R*3*2*0*5~"},
		{twoGroups, "GE*2*17", "GE*2*71", 1, "(GE) has the control number", "AK9*R*2*2*0*4~"},
		{twoGroups, "GE*2*17~", "", 1, "without its GE", "AK9*R*2*2*0*3~"},
		{twoGroups, "*18", "*17", 2, "earlier group", "AK9*R*1*1*0*19~"},
		{twoGroups, "ST*850*0002~", "", 1, "segment 6 (BEG) stands outside any document", "AK9*R*2*1*0~"},
		{twoGroups, "IEA*2", "IEA*1", 0, "segment 15 (IEA)", ">~TA1*000000905*300106*1700*R*021~IEA*0*000000001~"},
		{twoGroups, "IEA*2*000000905", "IEA*2*000000906", 0, "(IEA) has the control number", "*R*001~"},
		{twoGroups, "GE*1*18~IEA*2*000000905~", "", 0, "without its IEA", "*R*023~"},
		{twoGroups, "*0*P*", "*0*X*", 0, "P or T", "*R*020~"},
		{twoGroups, "IEA*2*000000905~", fromAcme(906, groupOf("PO", 19, order(4))), 1, "without its IEA", "*R*023~"},
		{twoGroups, "IEA*2*000000905~", "IEA*2*000000905~Regards, Ann", 3, "is no interchange", "AK9*A*1*1*1~"},
		{fromAcme(905), "", "", 0, "holds no document", "*R*024~"},
		{twoMessages, "UNT+3+2", "UNT+9+2", 1, "segment 7 (UNT)", "'UCI+R905+ACME:ZZ+US:ZZ+7'UCM+1+ORDERS:D:96A:UN+7'UCM+2+ORDERS:D:96A:UN+4+29+UNT'UNT+5+1'"},
		{twoMessages, "UNZ+2+R905", "UNZ+2+R906", 0, "(UNZ)", "'UCI+R905+ACME:ZZ+US:ZZ+4+28+UNZ'UNT+3+1'UNZ+1+1'"},
		{grouped, "UNE+2", "UNE+1", 0, "(UNE)", "+7'UCF+4+BUYING+SALES+4+29+UNE'UNT"},
		{grouped, "UNT+3+1'", "", 1, "without its UNT", "'UCF+4+BUYING+SALES+7'UCM+1+ORDERS:D:96A:UN+4+13+UNT'"},
	} {
		r := process(t, edi.Unwrap, "acknowledge: acks", strings.ReplaceAll(c.text, c.old, c.new))
		if len(r.passed) != c.passed || len(r.causes) != 1 {
			t.Errorf("with %q for %q, %d passed, and these failed: %q (%v)", c.new, c.old, len(r.passed), r.causes, r.failure)
			continue
		}
		holds(t, "the cause", r.causes[0], c.cause)
		holds(t, "the acknowledgment", strings.Join(r.acks, ""), c.ack)
	}
}

func TestKindsOfAcknowledgment(t *testing.T) {
	claims := edited(twoOrders, "U*00401", "^*00501", "004010", "005010X222A1", "GS*PO", "GS*HC", "ST*850*0001", "ST*837*0001*005010X222A1")
	for text, want := range map[string]string{
		claims:                                "*X*005010X231A1~ST*999*0001*005010X231A1~AK1*HC*17*005010X222A1~AK2*837*0001*005010X222A1~IK5*A~",
		edited(twoOrders, "004010", "005010"): "*X*005010~ST*997*0001~",
		edited(twoOrders, "004010", "004010VICS"):             "*X*004010~ST*997*0001~",
		edited(twoOrders, "*0*P*", "*1*T*"):                   "*0*T*>~TA1*000000905*300106*1700*A*000~GS*FA",
		twoMessages:                                           "+1'UNH+1+CONTRL:D:3:UN'UCI+R905+ACME:ZZ+US:ZZ+7'",
		"UNA:+.?*'" + edited(twoMessages, "UNOC:3", "UNOC:4"): "UNH+1+CONTRL:4:1:UN'",
	} {
		r := process(t, edi.Unwrap, "{acknowledge: acks, accept_test: true}", text)
		holds(t, "the acknowledgment", strings.Join(r.acks, ""), want)
		again := process(t, edi.Unwrap, "{acknowledge: acks, accept_test: true}", edited(r.acks[0], "*0*P*", "*1*P*"))
		if len(again.passed) != 1 || len(again.acks)+len(again.causes) > 0 {
			t.Errorf("unwrapping %q gave %+v", r.acks[0], again)
		}
	}
}

func TestJSON(t *testing.T) {
	rich := edited(fromAcme(1, groupOf("PO", 1, "ST*850*0001~REF**a>b*c^d>e*\"q\"~BIN*3*~\n*~SE*4*0001~")), "U*00401", "^*00501")
	same(t, "X12", process(t, edi.Unwrap, "format: json", rich).passed,
		`{"segments":[["ST","850","0001"],["REF","",["a","b"],{"repeats":["c",["d","e"]]},"\"q\""],["BIN","3",{"base64":"fgoq"}],["SE","4","0001"]]}`)
	for _, c := range []struct{ keys, charset, name, want string }{
		{"", "UNOC", "M\xfcller", "Müller"}, {"", "UNOD", "\xa3\xf3d\xbc", "Łódź"}, {"", "UNOA", "Müller", "Müller"},
		{"", "UNOA", "M\xfcller", "Müller"}, {"", "ODD", "M\xfcller", "Müller"}, {"encoding: utf-8", "UNOC", "Müller", "Müller"},
	} {
		r := process(t, edi.Unwrap, "{format: json, split: none, "+c.keys+"}", edited(twoMessages, "UNOC", c.charset, "M\xfcller", c.name))
		holds(t, c.charset, strings.Join(r.passed, ""), `[{"segments":[["UNH","1",["ORDERS","D","96A","UN"]],["BGM","220","PO+1"]`, `"BY","`+c.want+`"]`)
	}
}

func TestSplitNone(t *testing.T) {
	odd := "\xef\xbb\xbf" + edited(twoOrders, " ", "") + "\n\n"
	same(t, "one", process(t, edi.Unwrap, "split: none", odd).passed, odd)
	same(t, "two", process(t, edi.Unwrap, "split: none", twoOrders+twoMessages).passed, twoOrders, twoMessages)
	r := process(t, edi.Unwrap, "split: none", edited(twoOrders, "SE*3*0001", "SE*2*0001"))
	same(t, "without its bad document", r.passed, fromAcme(905, groupOf("PO", 17, order(2))))
}

func TestALargeDocumentIsStreamed(t *testing.T) {
	const lines = 30_000
	large := fmt.Sprintf("ST*850*0001~%sSE*%d*0001~", strings.Repeat("PO1*1*12*EA*9.95~", lines), lines+2)
	text := fromAcme(1, groupOf("PO", 1, large))
	if r := process(t, edi.Unwrap, "{}", text); len(r.passed) != 1 || r.passed[0] != text {
		t.Errorf("%d passed, and these failed: %q (%v)", len(r.passed), r.causes, r.failure)
	}
}

func TestWhatIsNotForUsThrowsUnansweredAndCanBeRetried(t *testing.T) {
	r := start(t, "x12")
	reload := func(keys string) {
		if _, err := r.Reload(t.Context(), r.Load(flowWith("x12", keys))); err != nil {
			t.Fatal(err)
		}
	}
	reload(`partner: "ZZ:ACME"`)
	r.is(r.receive(edited(twoOrders, "ACME", "EVIL")), "open", record.Failed, "from ZZ:EVIL: ISA names a sender other than")
	r.is(r.receive(edited(twoOrders, "ZZ*US", "01*US")), "open", record.Failed, "the receiver 01:US")
	r.is(r.receive("<Order/>"), "open", record.Failed, "is no interchange")
	r.is(r.receive(order(1)), "open", record.Failed, "has no ISA before it")
	r.is(r.receive(edited(twoMessages, "++++1'", "++++++1'")), "open", record.Failed, "UNB marks it as a test")
	test := r.receive(edited(twoOrders, "*P*", "*T*"))
	r.is(test, "open", record.Failed, "ISA marks it as a test")
	r.got("f/acks", 0)
	reload("accept_test: true")
	r.retry(test, false)
	r.receive(twoOrders)
	r.got("f/erp", 4)
}

func TestARepeatIsAcknowledgedAndNotPassedOn(t *testing.T) {
	r := start(t, "x12")
	r.receive(strings.TrimSuffix(twoOrders, "IEA*1*000000905~"))
	first := r.receive(twoOrders)
	r.Restart()
	r.is(r.receive(edited(twoOrders, "~", "~\n")), "open", record.Succeeded, "not passed on, since it repeats job "+first)
	r.got("f/erp", 2)
	r.got("f/acks", 3)
	holds(t, "the second 997", r.sent("f/acks")[2], "AK9*A*2*2*2~", "IEA*1*000000003~")

	other := edited(twoOrders, "PO-2", "PO-3")
	job := r.receive(other)
	step := r.is(job, "open", record.Failed, "control number of an interchange in job "+first+", and other bytes")
	r.retry(job, true)
	r.got("f/erp", 2)
	r.got("f/acks", 3)
	r.retry(step.ID, true)
	r.receive(other + twoOrders + x12From("OTHER", 905, groupOf("PO", 1, order(1))))
	r.got("f/erp", 5)

	r.Advance(31 * flow.Day)
	r.receive(twoOrders + twoOrders)
	r.got("f/erp", 7)
}

func TestOfCopiesThatComeTogetherOnePasses(t *testing.T) {
	r := start(t, "x12")
	second := fromAcme(906, groupOf("PO", 18, order(3)))
	for range 4 {
		r.Put("f/open", "a.edi", twoOrders+second)
		r.Put("f/open", "b.edi", second+twoOrders)
	}
	r.Advance(0)
	r.got("f/erp", 3)
	r.got("f/acks", 16)
}

func TestACopyPassesIfTheFirstHasNot(t *testing.T) {
	r := start(t, "x12")
	setCounter(r, "x12 interchange ZZ:ACME to ZZ:US", 999_999_999)
	first := r.receive(twoOrders)
	r.is(first, "open", record.Retrying, "its numbers end at 999999999")
	setCounter(r, "x12 interchange ZZ:ACME to ZZ:US", 1)
	second := r.receive(twoOrders)
	r.got("f/erp", 2)
	r.Advance(flow.Day)
	r.is(first, "open", record.Succeeded, "repeats job "+second)
	r.got("f/erp", 2)
}

func TestARepeatOfACanceledInterchangeIsNotDropped(t *testing.T) {
	r := start(t, "x12")
	r.Partner("f/erp").Fails(flow.Denied)
	first := r.receive(twoOrders)
	if _, err := r.Cancel(t.Context(), engine.Request{IDs: []string{first}}); err != nil {
		t.Fatal(err)
	}
	r.Partner("f/erp").OnSend(nil)
	second := r.receive(twoOrders)
	r.is(second, "open", record.Failed, first)
	r.got("f/erp", 2)
	if _, err := r.Retry(t.Context(), engine.Request{IDs: []string{r.Job(second).Steps[0].ID}, Force: true}); err != nil {
		t.Fatal(err)
	}
	r.Advance(0)
	r.got("f/erp", 4)
}

package ack_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/connectors/ack"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
	"github.com/waybill-flow/waybill/flow/record"
)

func TestAnAnswerThatIsReadOnlyInPartAcceptsNothing(t *testing.T) {
	const file = `flows:
  f:
    connectors:
      wait: {type: ack.wait, key: text, within: 1h}
      match: {type: ack.match, for: wait, %s}`
	padding := `"note": "` + strings.Repeat("x", 300<<10) + `"`
	for _, c := range []struct{ keys, answer, cause string }{
		{`key: json.id`, `{"id": "a", ` + padding + `}`, ""},
		{`key: json.id`, `{"id": "a", ` + padding + `}` + "\n" + `{"id": "b"}`, "more after its first value"},
		{`key: json.id`, `{"id": "a", ` + padding, "cannot read the JSON"},
		{`key: 'capture(text, "ID=(.)")'`, "ID=a\nID=a", ""},
		{`key: 'capture(text, "ID=(.)")'`, "ID=a\nID=b", `both "a" and "b"`},
		{`key: 'capture(text, "ID=(.)")'`, strings.Repeat("ID=a\n", 10_001) + "ID=b", "more than 10000 times"},
		{`key: 'capture(text, "^(?s:.*?)ID=(.)")'`, "\nID=a\nID=b", ""},
		{`key: stem, refused: text contains "RJCT"`, "", "the answer is empty"},
		{`key: stem, refused: ext == ".nak"`, "", ""},
		{`key: stem, refused: 'xpath("//Sts") == "RJCT"'`, "<a><Sts>ACCP</Sts><Sts>ACCP</Sts></a>", ""},
		{`key: stem, refused: 'xpath("//Sts") == "RJCT"'`, "<a><Sts>ACCP</Sts><Sts>RJCT</Sts></a>", `both "ACCP" and "RJCT"`},
		{`key: stem, refused: 'xpath("(//Sts)[. = ''RJCT'']") == "RJCT"'`, "<a><Sts>ACCP</Sts><Sts>ACSC</Sts></a>", ""},
		{`key: stem, refused: 'capture(text, "S=(.)") == "R"'`, "S=A\nS=R", `both "A" and "R"`},
	} {
		r := rig{enginetest.Start(t, fmt.Sprintf(file, c.keys), ack.Wait, ack.Match), t}
		job, answer := r.Deliver("f/wait", "a.xml", "a"), r.Deliver("f/match", "a.ack", c.answer)
		if c.cause == "" {
			r.is(job, "wait", record.Succeeded)
			continue
		}
		r.is(answer, "match", record.Failed, c.cause)
		r.is(job, "wait", record.AwaitingAck)
	}
}

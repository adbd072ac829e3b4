package expression

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

// compute returns an expression's result in a short notation, or its failure.
func compute(t *testing.T, source string, m flow.Message) string {
	t.Helper()
	var v Value
	if err := v.UnmarshalText([]byte(source)); err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	scope := NewScope(t.Context(), m)
	defer scope.Close()
	data, err := v.Data(scope)
	if f := flow.AsFailure(err); f != nil {
		return fmt.Sprintf("%s: %s", f.Class, strings.TrimPrefix(f.Cause, "cannot compute "+source+": "))
	}
	return notation(data)
}

func notation(d Data) string {
	var members []string
	for _, member := range d.Members {
		members = append(members, strings.TrimPrefix(member.Name+":"+notation(member.Data), ":"))
	}
	switch d.Kind {
	case Null:
		return "null"
	case Text:
		return "'" + d.Text + "'"
	case List, Object:
		return fmt.Sprint(members)
	}
	return d.Text
}

// wantResults tries each expression on a payload as it is, and padded to a size at which it is streamed.
func wantResults(t *testing.T, payload string, results map[string]string) {
	t.Helper()
	for _, data := range []string{payload, payload + strings.Repeat(" ", smallPayload)} {
		m := flowtest.Message("in/order-0042.dat", []byte(data))
		m.Header = flow.Header{"Total": "0120"}
		for source, want := range results {
			if got := compute(t, source, m); got != want {
				t.Errorf("%s in %d bytes: got %s, want %s", source, len(data), got, want)
			}
		}
	}
}

func TestAmountsAreExact(t *testing.T) {
	wantResults(t, `{"l": [0.10, 0.20], "t": 0.30, "big": 1234.56, "price": 19.99, "texts": ["1.10", "2.20"]}`, map[string]string{
		`sum(json.l) == json.t`:                      "true",
		`json.texts[1] == 2 * number(json.texts[0])`: "true",
		`json.big - 1200.00`:                         "34.56",
		`1234.56 - 1200.00`:                          "34.56",
		`sum([10.10, 20.20, -30.30])`:                "0",
		`sum(1..10000, 0.01)`:                        "100",
		`int(json.price * 100)`:                      "1999",
		`int(float("19.99") * 100)`:                  "1999",
		`json.t / 0.1 == 3`:                          "true",
		`json.l[0] / json.t * 3 == 1`:                "true",
		`json.l[0] + json.l[1] - json.t`:             "0",
		`sum(json.texts, number(#))`:                 "3.3",
		`sum(json.texts)`:                            `rejected: sum has got the text "1.10"; convert it, as in sum(list, number(#))`,
	})
	amounts := "<r><t>100.00</t>" + strings.Repeat("<a> 0.01 </a>", 10_000) + "<b>1,5</b></r>"
	wantResults(t, amounts, map[string]string{
		`xpath("sum(//a)") == number(xpath("//t"))`: "true",
		`xpath("sum(//b)")`:                         `rejected: the XPath adds "1,5", which is not a number`,
	})
}

func TestValuesOfAMessageCompareAsWhatTheyAre(t *testing.T) {
	wantResults(t, `{"x": 89490200001234567890, "y": 89490200001234567891, "a": 0.1, "b": 0.2, "s": "0.30", "n": 2, "q": "2", "z": "02", "l": [1], "m": [1.0]}`,
		map[string]string{
			`json.x == json.y`:          "false",
			`json.x != json.y`:          "true",
			`json.a + json.b == json.s`: "true",
			`json.a + json.b >= json.s`: "true",
			`json.n == json.q`:          "true",
			`json.z == json.q`:          "false",
			`json.q in 1..5`:            "true",
			`json.l == json.m`:          "true",
			`json.n in ["2", "02"]`:     "true",
			`json.none == json.missing`: "true",
			`json.none == json.n`:       "false",
		})
	wantResults(t, `{"a": "10000,00", "b": "500,00", "c": "2030-01-10", "d": "2030-01-02"}`, map[string]string{
		`json.a > json.b`:      `rejected: "10000,00" is not a number`,
		`json.c > json.d`:      "true",
		`json.a > "500"`:       `rejected: "10000,00" is not a number`,
		`"$90.00" > "$100.00"`: `rejected: "$90.00" is not a number`,
		`replace(json.a, ",", ".") > replace(json.b, ",", ".")`: "true",
		`json.a[0:5] > "500" && json.a[0:5] > 500`:              "true",
		`let a = json.a[0:5]; a > json.b[0:3]`:                  "true",
		`json.c > "2030-01-02" && name > "1"`:                   "true",
	})
	wantResults(t, `{"t": "TRUE", "f": "false", "z": 0, "e": "no stock"}`, map[string]string{
		`json.t == true && json.f == false && json.z == false`: "true",
		`json.e != false && json.none != false`:                "true",
	})
	wantResults(t, `<r><A>0.10</A><A>0.20</A><C>0.30</C></r>`, map[string]string{`xpath("sum(//A)") == xpath("//C")`: "true"})
}

func TestANameThatComesTwiceThrows(t *testing.T) {
	if got := compute(t, `json.s`, flowtest.Message("a", []byte(`{"s":"ok","s":"no"}`))); !strings.Contains(got, "duplicate") {
		t.Error(got)
	}
}

func TestWholeNumbersDoNotWrapAround(t *testing.T) {
	wantResults(t, `{"n": 5000000000000000000}`, map[string]string{
		`json.n + 1`:            "5000000000000000001",
		`json.n + json.n`:       "rejected: the result 1e+19 is too large to be exact",
		`sum([json.n, json.n])`: "rejected: the result 1e+19 is too large to be exact",
		`sum(1..3, # * 2)`:      "12",
		`sum([])`:               "0",
		`-json.n - json.n`:      "rejected: the result -1e+19 is too large to be exact",
		`(json.n + 0) * 100`:    "rejected: the result 5e+20 is too large to be exact",
	})
}

func TestJSON(t *testing.T) {
	wantResults(t, "\ufeff"+`{"id": 12345678901234567890123, "price": 19.90, "ok": true, "none": null, "qty": "003",
		"lines": [{"sku": "b", "n": 2, "at": 1.10}, {"sku": "a", "n": 1, "at": 2.20}], "to": {"z": 1, "a": [1.0]}}`, map[string]string{
		`json.id`:                                 "12345678901234567890123",
		`json.price`:                              "19.90",
		`string(json.price) + " EUR"`:             "'19.90 EUR'",
		`json.none ?? json.price`:                 "19.90",
		`json.ok ? json["price"] : 0`:             "19.90",
		`number(json.qty)`:                        "3",
		`number(json.qty) * 19.99`:                "59.97",
		`json.qty == 3 && json.price > 19`:        "true",
		`(!json.ok ? 1 : json.price) > 19`:        "true",
		`-json.price`:                             "-19.9",
		`json.lines[1].sku`:                       "'a'",
		`json.lines[-1].at`:                       "2.20",
		`json.lines[json.to.z].sku`:               "'a'",
		`json.to`:                                 "[z:1 a:[1.0]]",
		`map(json.lines, ({s: .sku, at: .at}))`:   "[[s:'b' at:1.10] [s:'a' at:2.20]]",
		`map(sortBy(json.lines, .n), .at)`:        "[2.20 1.10]",
		`sum(json.lines, .at)`:                    "3.3",
		`max(map(json.lines, .n))`:                "2",
		`any(json.lines, .n == 2)`:                "true",
		`1 in json.to.a && "z" in json.to`:        "true",
		`let p = json.price; [p, p * 2]`:          "[19.90 39.8]",
		`toJSON(json.to.a)`:                       "'[\n  1.0\n]'",
		`json.missing`:                            "null",
		`json.missing?.deeper`:                    "null",
		`json.missing.deeper`:                     "rejected: cannot fetch deeper from nothing",
		`json.lines[2]`:                           "rejected: index out of range: 2 (array length is 2)",
		`json.price / 0`:                          "rejected: the result is +Inf, as after dividing by zero",
		`json.id + 1`:                             "rejected: the result 1.2345678901234568e+22 is too large to be exact",
		`1.50`:                                    "1.50",
		`let json = "mine"; let text = 1; [json]`: "['mine']",
	})
}

func TestText(t *testing.T) {
	wantResults(t, "HDR 0042 Zoë\nTRL 7\n", map[string]string{
		`text[0:3] + text[4:8]`:                                   "'HDR0042'",
		`text startsWith "HDR" && !hasPrefix(text, "TRL")`:        "true",
		`text contains "Zoë" && text not contains "Zoe"`:          "true",
		`text matches "(?m)^TRL" && !(text matches "^TRL")`:       "true",
		"capture(text, `ë\\nTRL (\\d+)`)":                         "'7'",
		"capture(text, `TRL (\\d+)`) > 10":                        "false",
		`capture(text, "(x)|HDR") + capture(text, "no(ne)")`:      "''",
		`capture(name, "-0*([0-9]+)")`:                            "'42'",
		`capture(name, "(" + "[a-z]+" + ")/")`:                    "'in'",
		`text[11:12] + text[13:16] + trim(text)[-1:] + name[99:]`: "'ëTRL7'",
		`text[indexOf(text, "TRL"):lastIndexOf(text, " 7")]`:      "'TRL'",
		`split(text, " ")[1:2]`:                                   "['0042']",
		`split(text, "\n")[1]`:                                    "'TRL 7'",
		`header["total"] > 99`:                                    "true",
		`json.a`:                                                  "rejected: cannot read the JSON at byte 0: invalid character 'H' at start of value",
	})
}

func TestXPath(t *testing.T) {
	wantResults(t, `<?xml version="1.0"?><p:Doc xmlns:p="urn:p"><p:Id>M&amp;<![CDATA[1]]></p:Id>
		<Tx n="1"><Amt>9.10</Amt></Tx><Tx n="2"><Amt>10.20</Amt></Tx></p:Doc>`, map[string]string{
		`xpath("/Doc/Id")`:                                "'M&1'",
		`xpath("//Missing")`:                              "''",
		`xpath("//Tx[@n=2]/Amt") > 10`:                    "true",
		`xpath("//Tx[1]/Amt") < xpath("//Tx[2]/Amt")`:     "true",
		`number(xpath("//Amt"))`:                          "9.10",
		`xpath("sum(//Amt)")`:                             "'19.3'",
		`map(1..2, xpath("//Tx[" + string(#) + "]/Amt"))`: "['9.10' '10.20']",
	})
}

func TestCharacterSets(t *testing.T) {
	for _, c := range []struct{ contentType, payload, source string }{
		{"", "\xff\xfeZ\x00o\x00\xeb\x00", "text"},
		{"text/plain; charset=iso-8859-1", "Zo\xeb", "text"},
		{"application/json; charset=windows-1252", "[\"Zo\xeb\"]", "json[0]"},
		{"text/xml; charset=iso-8859-1", "<a>Zo\xeb</a>", `xpath("a")`},
		{"text/xml; charset=utf-8", "<?xml version='1.0' encoding='ISO-8859-1'?><a>Zo\xeb</a>", `xpath("a")`},
	} {
		m := flowtest.Message("a", []byte(c.payload))
		m.Header = flow.Header{"Content-Type": c.contentType}
		if got := compute(t, c.source, m); got != "'Zoë'" {
			t.Errorf("%q: got %s", c.payload, got)
		}
	}
}

func TestSmallFilesAreCheckedWhole(t *testing.T) {
	for payload, source := range map[string]string{
		`{"a": 1, "b":`: "json.a", `{"a": 1} {}`: "json.a", "": "json", `<a><b>1</b>`: `xpath("//b")`, "plain": `xpath("//b")`,
	} {
		if got := compute(t, source, flowtest.Message("a", []byte(payload))); !strings.HasPrefix(got, "rejected: cannot read the") {
			t.Errorf("%q: got %s", payload, got)
		}
	}
}

func TestKeys(t *testing.T) {
	m := flowtest.Message("a", []byte(`{"id": " A1 ", "n": 1.0, "bar": "x|y", "blank": " "}`))
	for source, want := range map[string]string{
		`json.id`:                     "A1",
		`[json.bar, json.n, json.no]`: `x\|y|1.0|`,
		`json.blank`:                  "the key json.blank is empty",
		`string(json.no)`:             "the key string(json.no) is empty",
		`[json.no, json.blank]`:       "the key [json.no, json.blank] is empty",
		`json`:                        "the key json is neither a value nor a list of values",
		`repeat("a", 1025)`:           `the key repeat("a", 1025) is longer than 1,024 bytes`,
	} {
		var k Key
		if err := k.UnmarshalText([]byte(source)); err != nil {
			t.Fatal(err)
		}
		got, err := k.Of(NewScope(t.Context(), m))
		if f := flow.AsFailure(err); f != nil && f.Class == flow.Rejected {
			got = f.Cause
		}
		if got != want {
			t.Errorf("%s: got %q, %v", source, got, err)
		}
	}
}

func TestMistakesAreFoundOnLoad(t *testing.T) {
	for source, want := range map[string]string{
		`xpath("//a[")`:              "a ] is missing",
		`xpath("//a b")`:             "is not valid",
		`xpath("//a[no(.)]")`:        "no()",
		`xpath("")`:                  "it is empty",
		`xpath()`:                    "takes one text",
		`xpath("//a") + 1`:           "mismatched types",
		`capture(text, "(")`:         "missing closing )",
		`capture(name, "a")`:         "has no group",
		`capture(name)`:              "takes a value and a regular expression",
		`capture(name, "(\d)")`:      "backquotes",
		`text matches "("`:           "missing closing )",
		`json.a matches "("`:         "missing closing )",
		`status == 200`:              "unknown name status",
		`EUR`:                        `quotes of its own`,
		`xpath("//a") == file`:       "unknown name file",
		`xpath("//*[name()='p:a']")`: "use local-name()",
	} {
		err := new(Value).UnmarshalText([]byte(source))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

func TestAnswerCondition(t *testing.T) {
	var c AnswerCondition
	if err := c.UnmarshalText([]byte(`status == 409 && json.error == "exists" && name == "a"`)); err != nil {
		t.Fatal(err)
	}
	body := func() ([]byte, error) { return []byte(`{"error":"exists"}`), nil }
	for status, want := range map[int]bool{409: true, 200: false} {
		got, err := c.Holds(NewAnswerScope(t.Context(), flowtest.Message("a", nil), Answer{Status: status, Body: body}))
		if got != want || err != nil {
			t.Errorf("%d: got %v, %v", status, got, err)
		}
	}
}

type unreadable struct{ flow.Payload }

func (unreadable) Open() (flow.PayloadReader, error) { return nil, flow.ErrUnavailable }

// A breaking payload fails after its first bytes.
type breaking struct{ flow.Payload }

func (b breaking) Open() (flow.PayloadReader, error) {
	broken := io.MultiReader(strings.NewReader("  "), iotest.ErrReader(fmt.Errorf("%w: %w", flow.ErrUnavailable, io.EOF)))
	return struct {
		io.ReadCloser
		io.ReaderAt
	}{ReadCloser: io.NopCloser(broken)}, nil
}

func TestABrokenReadIsNoFaultOfTheMessage(t *testing.T) {
	for _, size := range []int64{100, 2 * smallPayload} {
		for _, source := range []string{`text == ""`, `text contains "a"`, `text matches "a"`, `capture(text, "(a)") == ""`, `json.a == 1`, `xpath("a") == ""`} {
			var c Condition
			if err := c.UnmarshalText([]byte(source)); err != nil {
				t.Fatal(err)
			}
			_, err := c.Holds(NewScope(t.Context(), flowtest.MessageOf("a", breaking{flowtest.Large(size)})))
			if !errors.Is(err, flow.ErrUnavailable) || flow.AsFailure(err).Class != flow.Temporary {
				t.Errorf("%s in %d bytes: got %v", source, size, err)
			}
		}
	}
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"a": [1.0, {"b": "x"}], "a": 2}`)
	f.Fuzz(func(t *testing.T, payload string) {
		const source = "json.a[1]"
		whole := compute(t, source, flowtest.Message("a", []byte(payload)))
		if strings.HasPrefix(whole, "rejected: cannot read") || !json.Valid([]byte(payload)) {
			return
		}
		if streamed := compute(t, source, flowtest.Message("a", []byte(payload+strings.Repeat(" ", smallPayload)))); streamed != whole {
			t.Errorf("whole: %s; streamed: %s", whole, streamed)
		}
	})
}

func TestPayloadIsReadOnlyIfNeeded(t *testing.T) {
	m := flowtest.MessageOf("a.xml", unreadable{flowtest.Bytes(nil)})
	for source, want := range map[string]error{
		`ext == ".xml" || json.a == 1`: nil,
		`ext == ".csv" || json.a == 1`: flow.ErrUnavailable,
		`xpath("a") == ""`:             flow.ErrUnavailable,
	} {
		var c Condition
		if err := c.UnmarshalText([]byte(source)); err != nil {
			t.Fatal(err)
		}
		if _, err := c.Holds(NewScope(t.Context(), m)); !errors.Is(err, want) {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

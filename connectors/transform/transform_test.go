package transform

import (
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func build(t *testing.T, settings string) flow.Processor {
	c, _ := flowtest.Build(t, Connector, settings)
	return c.(flow.Processor)
}

// result returns the output, or the failure after "! ".
func result(t *testing.T, p flow.Processor, payload string) string {
	outputs, err := flowtest.Process(t.Context(), p, flowtest.Message("in/a.dat", []byte(payload)))
	if f := flow.AsFailure(err); f != nil {
		return fmt.Sprintf("! %s: %s", f.Class, f.Cause)
	}
	return string(outputs[0].Data)
}

func TestConformance(t *testing.T) {
	flowtest.Processor{Type: Connector, Settings: func(*testing.T, *flowtest.Env) string { return "{format: text, fields: text}" }}.Run(t)
}

const order = `{"id": 12345678901234567890, "total": 19.90, "who": "A & \"B\", <C>", "qty": "003", "none": null, "bell": "\u0007",
	"sum": "=1+1", "phone": "+49 30 1234", "lines": [{"sku": "z", "n": 1.0}, {"sku": "a", "n": 2, "note": "x\ny"}]}`

func TestFormats(t *testing.T) {
	for settings, want := range map[string]string{
		`{format: json, fields: {z: json.id, a: {total: json.total, qty: number(json.qty), raw: json.qty}, l: [1.50, true, json.none], e: {}}}`: `{"z":12345678901234567890,"a":{"total":19.90,"qty":3,"raw":"003"},"l":[1.50,true,null],"e":{}}`,

		`{format: json, fields: 'json.lines[0]'}`: `{"sku":"z","n":1.0}`,

		`{format: json, template: '{"w": "to {{json.who}}", "v": {{json.who}}, "t": {{json.total}}, "n": {{"4"}}, "q": {{json.qty}}, "x": {{json.none}}, "l": {{index json.lines 0}}}'}`: `{"w": "to A & \"B\", <C>", "v": "A & \"B\", <C>", "t": 19.90, "n": 4, "q": "003", "x": null, "l": {"sku":"z","n":1.0}}`,

		`{format: json, template: '{"a": {{json.total}},}'}`: "! rejected: the template does not give valid JSON",
		`{format: json, template: '{"a": {{json.no}}}'}`:     `! rejected: cannot fill in the template: at <json>: map has no entry for key "no"`,

		`{format: csv, fields: {id: json.id, to: {name: json.who, phone: json.phone}, none: json.none, sum: json.sum, debit: -json.total}}`: "id,to.name,to.phone,none,sum,debit\n" + `12345678901234567890,"A & ""B"", <C>",+49 30 1234,,'=1+1,-19.9` + "\n",

		`{format: csv, fields: json.lines, delimiter: ";", crlf: true}`:       "sku;n;note\r\nz;1.0;\r\na;2;\"x\ny\"\r\n",
		`{format: csv, fields: {s: json.sum}, header: false, formulas: keep}`: "=1+1\n",
		`{format: csv, fields: {a.b: json.id, a: {b: json.total}}}`:           `! rejected: two values would share the column "a.b"`,
		`{format: csv, fields: {s: json.none}}`:                               "s\n\"\"\n",

		`{format: csv, template: "=A1,\"{{json.total}}\",to {{json.who}},{{json.sum}}\n{{range json.lines}}{{.sku}},{{end}}"}`: `=A1,"19.90","to A & ""B"", <C>",'=1+1` + "\nz,a,",

		`{format: xml, fields: {Order: {"@id": json.id, Who: json.who, Sum: {"@Ccy": '"EUR"', "#text": json.total}, No: json.none, Line: 'map(json.lines, .sku)'}}}`: xml.Header +
			`<Order id="12345678901234567890"><Who>A &amp; &#34;B&#34;, &lt;C&gt;</Who><Sum Ccy="EUR">19.90</Sum><Line>z</Line><Line>a</Line></Order>` + "\n",

		`{format: xml, fields: {a: json.qty}}`:                                         xml.Header + "<root><a>003</a></root>\n",
		`{format: xml, root: Line, fields: 'json.lines[0]'}`:                           xml.Header + "<Line><sku>z</sku><n>1.0</n></Line>\n",
		`{format: xml, fields: {"p:a": json.qty}}`:                                     `! rejected: the prefix of "p:a" is not declared`,
		`{format: xml, fields: {"@xmlns:p": '"urn:p"', "p:a": json.qty}}`:              xml.Header + `<root xmlns:p="urn:p"><p:a>003</p:a></root>` + "\n",
		`{format: xml, template: '<a><b xmlns:p="urn:p"/><c p:d="1"/></a>'}`:           `! rejected: the prefix of "p:d" is not declared`,
		`{format: xml, fields: {a: json.bell}}`:                                        "! rejected: the value \"\\a\" has a control character",
		`{format: xml, fields: 'fromPairs([[json.who, 1]])'}`:                          `! rejected: "A & \"B\", <C>" cannot be a name in XML`,
		`{format: xml, template: '<a b="{{json.who}}"/>'}`:                             `<a b="A &amp; &#34;B&#34;, &lt;C&gt;"/>`,
		`{format: xml, template: '<a>{{json.lines}}</a>'}`:                             "! rejected: a list or an object stands where",
		`{format: xml, template: '<a>{{json.qty}}</b>'}`:                               "! rejected: the template does not give well-formed XML",
		`{format: text, fields: {a: json.total, b: json.lines}}`:                       "a: 19.90\nb.1.sku: z\nb.1.n: 1.0\nb.2.sku: a\nb.2.n: 2\nb.2.note: x\\ny\n",
		`{format: text, template: '{{json.total | pad 7}}{{json.none}} {{json.who}}'}`: `0019.90 A & "B", <C>`,
	} {
		got := result(t, build(t, settings), order)
		if got != want && (want[0] != '!' || !strings.HasPrefix(got, want)) {
			t.Errorf("%s:\n got %s\nwant %s", settings, got, want)
		}
	}
}

func TestFromXML(t *testing.T) {
	p := build(t, `{format: json, template: '[{{xpath "//Amt"}}, "{{capture (xpath "//Id") "-(.*)"}}", {{xpath (print "//" "Id")}}]'}`)
	outputs, err := flowtest.Process(t.Context(), p, flowtest.Message("in/a.xml", []byte("<a><Id>X-7</Id><Amt>1.50</Amt></a>")))
	if err != nil {
		t.Fatal(err)
	}
	if o := outputs[0]; string(o.Data) != `[1.50, "7", "X-7"]` || o.Name != "in/a.json" || o.Header["Content-Type"] != "application/json" {
		t.Errorf("got %s as %s, with %v", o.Data, o.Name, o.Header)
	}
}

func TestFieldsThatGiveNothingWriteNoFile(t *testing.T) {
	for _, format := range []string{"csv", "json", "xml"} {
		if got := result(t, build(t, "{fields: json.rows, format: "+format+"}"), `{"Rows": []}`); !strings.Contains(got, "nothing to write") {
			t.Errorf("%s: got %s", format, got)
		}
	}
}

func TestBytesThatAreNoText(t *testing.T) {
	for _, format := range []string{"json", "xml"} {
		if got := result(t, build(t, "{fields: {a: text}, format: "+format+"}"), "Zo\xeb"); !strings.Contains(got, "not valid UTF-8") {
			t.Errorf("%s: got %s", format, got)
		}
	}
}

// Whatever a text holds, a standard parser finds it again, and finds nothing beside it.
func TestTextStaysText(t *testing.T) {
	fromJSON := func(out string) (values []string, err error) { return values, json.Unmarshal([]byte(out), &values) }
	fromCSV := func(out string) ([]string, error) {
		rows, err := csv.NewReader(strings.NewReader(out)).ReadAll()
		if len(rows) != 1 {
			return nil, fmt.Errorf("%d rows: %w", len(rows), err)
		}
		return rows[0], err
	}
	fromXML := func(out string) ([]string, error) {
		var element struct {
			A string   `xml:"a,attr"`
			B []string `xml:",any"`
		}
		err := xml.Unmarshal([]byte(out), &element)
		return append([]string{element.A}, element.B...), err
	}
	for settings, parse := range map[string]func(string) ([]string, error){
		`{format: json, fields: [text, '"x" + text']}`:                                   fromJSON,
		`{format: json, template: '["{{text}}", "x{{text}}"]'}`:                          fromJSON,
		`{format: csv, formulas: keep, header: false, fields: {a: text, b: '"x"+text'}}`: fromCSV,
		`{format: csv, formulas: keep, template: '"{{text}}",x{{text}}'}`:                fromCSV,
		`{format: xml, fields: {"@a": text, b: '"x" + text'}}`:                           fromXML,
		`{format: xml, template: "<r a='{{text}}'><b>x{{text}}</b></r>"}`:                fromXML,
	} {
		p := build(t, settings)
		pieces := rapid.SampledFrom([]string{`"`, "'", `\`, ",", "\n", "\t", " ", "<", ">", "&", "]]>", "&amp;", "{{", "}", "=", "é", "😀", "1", "a"})
		rapid.Check(t, func(r *rapid.T) {
			text := strings.Join(rapid.SliceOf(pieces).Draw(r, "text"), "")
			out := result(t, p, text)
			if got, err := parse(out); err != nil || len(got) != 2 || got[0] != text || got[1] != "x"+text {
				r.Fatalf("%s gives %s, which reads as %q, %v", settings, out, got, err)
			}
		})
	}
}

func TestSettings(t *testing.T) {
	for settings, want := range map[string]string{
		`{format: json}`: "needs fields or a template",
		`{format: json, fields: name, template: a}`:                              "not both",
		`{format: json, fields: {a: {b: [name, file]}}}`:                         "fields.a.b: unknown name file",
		`{format: json, fields: name, root: a}`:                                  "only to xml",
		`{format: csv, fields: name, delimiter: ab}`:                             "one character",
		`{format: csv, template: '{{json.a}};{{printf "%s," json.b}}'}`:          `have ";" between them, but are escaped for ","`,
		`{format: xml, fields: {a: {"unit price": name}}}`:                       "cannot be a name in XML",
		`{format: xml, template: '<a><![CDATA[{{.Name}}]]></a>'}`:                "CDATA",
		`{format: xml, template: '<?xml version="1.0" encoding="latin1"?><a/>'}`: "cannot declare latin1",
		`{format: text, template: '{{.Item.a}}{{if xpath "//a["}}{{end}}'}`:      "is not valid",
		`{format: text, template: '{{upper (capture text "a")}}'}`:               "has no group",
	} {
		if _, err := config.DecodeSettings(Connector, []byte(settings), ".", flow.Site{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", settings, err)
		}
	}
}

func TestAListThatIsPassedOnIsWrittenLikeAnyOther(t *testing.T) {
	const payload = "{\"l\": [ {\"\\u0061\" : 1.50, \"<\\/\": \"\\u00e9\\n\u2028&\"},\n 1E3, -0, [ ], null ]}"
	passed, computed := result(t, build(t, `{format: json, fields: json.l}`), payload), result(t, build(t, `{format: json, fields: 'json.l[:]'}`), payload)
	if want := "[{\"a\":1.50,\"</\":\"é\\n\u2028&\"},1E3,-0,[],null]"; passed != want || computed != want {
		t.Errorf("passed on it is %s, and computed %s", passed, computed)
	}
}

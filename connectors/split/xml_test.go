package split

import (
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func TestXML(t *testing.T) {
	const nested = `<Doc><Head><Order>h</Order></Head><Orders><Order n='1'>1.50<Order/></Order> <Order/></Orders></Doc>`
	expect(t, outcome(t, "format: xml, element: Order", nested), "1 <Order>h</Order>", "2 <Order n='1'>1.50<Order/></Order>", "3 <Order/>")
	expect(t, outcome(t, "format: xml, element: Orders/Order", nested), "1 <Order n='1'>…", "2 <Order/>")
	expect(t, outcome(t, "format: xml, element: /Doc/Head/Order", nested), "1 <Order>h</Order>")
	expect(t, outcome(t, "format: xml, element: /Head/Order", nested), "refused: the file has no items…")
	expect(t, outcome(t, "format: xml", nested), "1 <Head>…", "2 <Orders>…")

	expect(t, outcome(t, "format: xml, element: a", `<d xmlns="urn:d" xmlns:p="urn:p&amp;"><p:a x="1"><![CDATA[<]]>&amp;<!-- c --></p:a><a xmlns="urn:a"/></d>`),
		`1 <p:a xmlns="urn:d" xmlns:p="urn:p&amp;" x="1"><![CDATA[<]]>&amp;<!-- c --></p:a>`, `2 <a xmlns:p="urn:p&amp;" xmlns="urn:a"/>`)
	expect(t, outcome(t, "format: xml", "<?xml version='1.0' encoding='ISO-8859-1'?><d><a>Zo\xeb</a></d>"), "1 <a>Zoë</a>")
	expect(t, outcome(t, "format: xml, encoding: windows-1252", "<d><a>\x80</a></d>"), "1 <a>€</a>")

	expect(t, outcome(t, "format: xml", `<d xmlns="`+strings.Repeat("u", 70_000)+`"><a/></d>`), "refused: the namespaces…longer than 64 KiB…")

	large := "<a>" + strings.Repeat("<b>x</b>", 200) + "</a>"
	expect(t, outcome(t, "format: xml, max_item_size: 1KiB", "<d><a/>\n"+large+"<a>3</a></d>"), "1 <a/>", "! element 2 (line 2): it is larger than 1.0 KiB", "3 <a>3</a>")
	expect(t, outcome(t, "format: xml", "<d><a/>\n<a>"), "refused: cannot read the XML in line 2: it ends before </a>. No item went on…")
	expect(t, outcome(t, "format: xml", `<!DOCTYPE d [<!ENTITY e SYSTEM "other.xml">]><d><a>&e;</a></d>`), "refused: …entity &e;…")
}

func TestXMLItemsHaveFields(t *testing.T) {
	expect(t, outcome(t, "format: xml, key: Id", "<d><a><Id>1</Id></a><a><Id>1</Id></a><a/></d>"),
		"1 <a><Id>1</Id></a>", "! element 2 (line 1): its key \"1\" is a duplicate…", "! element 3…")
	p := build(t, `format: xml, key: "@id", name: '{{.Item.To.City}} {{.Item.Amt}} {{index .Item "Amt@Ccy"}} {{index .Item.Tag 1}} {{.Sequence}}'`)
	const element = `<p:a id="%d"><To><p:City>&#10; Ulm </p:City></To><Amt Ccy="EUR">1.50</Amt><Tag>x</Tag><Tag>y</Tag></p:a>`
	outputs, err := flowtest.Process(t.Context(), p, flowtest.Message("a.xml", fmt.Appendf(nil, `<d xmlns:p="urn:p">`+element+element+"</d>", 7, 8)))
	if err != nil || len(outputs) != 2 || outputs[1].Name != "Ulm 1.50 EUR y 2" || outputs[1].Item.Key != "8" {
		t.Errorf("got %+v, %v", outputs, err)
	}
}

func TestXMLIsStreamed(t *testing.T) {
	file := &input{}
	payload, _ := flowtest.Bytes([]byte("<d>" + strings.Repeat("<a>1</a><skipped>2</skipped>", 20_000) + "</d>")).Open()
	counted := &countingReader{PayloadReader: payload}
	file.PayloadReader = counted
	err := readXML(t.Context(), &settings{Element: "a", MaxItemSize: 1024}, file, func(it item) error {
		if counted.read > it.number*28+8192 {
			return fmt.Errorf("%d bytes were read for item %d", counted.read, it.number)
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

type countingReader struct {
	flow.PayloadReader
	read int
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.PayloadReader.Read(p)
	r.read += n
	return n, err
}

// Each item of any file that is accepted stands alone as XML.
func FuzzXML(f *testing.F) {
	f.Add(`<d xmlns:p="u"><p:a b='1'>x<c/></p:a> <a/></d>`)
	p := build(f, "format: xml, allow_empty: true")
	f.Fuzz(func(t *testing.T, file string) {
		outputs, err := flowtest.Process(t.Context(), p, flowtest.Message("a.xml", []byte(file)))
		if failure := flow.AsFailure(err); failure != nil {
			if failure.Class != flow.Rejected {
				t.Errorf("%v is %s", failure, failure.Class)
			}
			return
		}
		for _, o := range outputs {
			if err := xml.Unmarshal(o.Data, new(struct{})); err != nil {
				t.Errorf("%q: %v", o.Data, err)
			}
		}
	})
}

package main

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow/record"
)

func zipOf(name string) string {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	must(must(archive.Create(name)).Write([]byte("x")))
	if err := archive.Close(); err != nil {
		panic(err)
	}
	return packed.String()
}

const unpacker = "      unpack: {type: unzip, next: acme}\n"

// searchesFind takes files in at two nodes, which may be one, and finds them at both and in the browser.
func searchesFind(a, b *consoleSite) {
	const invoice, composed, decomposed, archive = "INV-2027-004711_ACME.xml", "Bestellung_M\u00fcller.xml", "Re\u0301sume\u0301 Lyon.xml", "bundle.zip"
	a.mend()
	job := a.await(a.submit("invoices/outbox", invoice, "x"), record.StatusSucceeded)
	b.await(b.submit("invoices/outbox", composed, "x"), record.StatusSucceeded)
	a.await(a.submit("invoices/outbox", decomposed, "x"), record.StatusSucceeded)
	b.await(b.submit("invoices/unpack", archive, zipOf("Packing-List-88.csv")), record.StatusSucceeded)

	browser := newBrowser(a.T, a)
	browser.logIn()
	for search, want := range map[string]string{
		"inv-2027-004711": invoice, "4711": invoice, "4711*": invoice, "acme 004711": invoice,
		" " + strings.ToUpper(job) + " ": invoice, a.whole(job).Steps[0].ID: invoice,
		"MU\u0308LLER": composed, "lyon r\u00e9sum\u00e9": decomposed, "packing-list-88": archive, "4711 lyon": "",
	} {
		a.lists(want, "jobs", "--search", search)
		if b != a {
			b.lists(want, "jobs", "--search", search)
		}
		browser.open("/jobs?name=" + url.QueryEscape(search))
		browser.until(fmt.Sprintf("[...document.querySelectorAll('#table .file')].map(a => a.textContent).join() === %q", want))
	}

	// A node that has searched before finds what the other has taken in since.
	b.await(b.submit("invoices/unpack", "later.zip", zipOf("Packing-List-89.csv")), record.StatusSucceeded)
	a.lists("later.zip bundle.zip", "jobs", "--search", "LIST packing")
	a.lists("Packing-List-89.csv", "deliveries", "--search", "list-89")
}

func TestSearchAsPeopleType(t *testing.T) {
	s := newConsole(t, smallFlows+unpacker)
	searchesFind(s, s)
}

func TestSearchOnTwoNodes(t *testing.T) {
	a, b, _ := twoNodes(t)
	for _, node := range []*consoleSite{a, b} {
		node.write("flows.yaml", node.read("flows.yaml")+unpacker)
		node.start()
	}
	searchesFind(a, b)
}

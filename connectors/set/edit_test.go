package set_test

import (
	"context"
	"slices"
	"testing"

	"github.com/waybill-flow/waybill/connectors/set"
	"github.com/waybill-flow/waybill/connectors/split"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine/enginetest"
)

func TestAnEditOfTheHeadSendsARowOnlyWhereItIsMissing(t *testing.T) {
	r := enginetest.Start(t, `flows:
  f:
    connectors:
      head: {type: set, headers: {Total: 'xpath("//Total")'}, next: rows}
      rows: {type: split, format: xml, element: Tx, key: Id, next: [bank, books]}
      bank: {type: test.send}
      books: {type: test.send}`, set.Connector, split.Connector)
	const rows = "</Total><Tx><Id>1</Id></Tx></Pay>"
	r.Partner("f/books").Fails(flow.Rejected)
	first := r.Deliver("f/head", "pay.xml", "<Pay><Total>1"+rows)
	r.Partner("f/books").OnSend(nil)
	r.Edit("f/head", "f/head", first, "<Pay><Total>2"+rows)
	if bank, books := r.Partner("f/bank").Sends(), r.Partner("f/books").Sends(); len(bank) != 1 || len(books) != 2 {
		t.Errorf("the bank got %d sends and the books %d", len(bank), len(books))
	}
}

func TestAnEditOfTheHeadAppliesToTheRowsThatAreYetToGo(t *testing.T) {
	for _, key := range []string{"", "key: Id, "} {
		r := enginetest.Start(t, `flows:
  f:
    connectors:
      head: {type: set, headers: {Account: 'xpath("//Account")'}, next: rows}
      rows: {type: split, format: xml, element: Tx, `+key+`next: label}
      label: {type: set, name: '{{.Header.Account}} {{.Item.Id}}', next: bank}
      bank: {type: test.send, workers: 1}`, set.Connector, split.Connector)
		var booked []string
		r.Partner("f/bank").OnSend(func(_ context.Context, s enginetest.Send) error {
			if s.Name == "wrong 2" {
				return flow.Fail(flow.Rejected, "no")
			}
			booked = append(booked, s.Name)
			return nil
		})
		const rows = "</Account><Tx><Id>1</Id></Tx><Tx><Id>2</Id></Tx></Pay>"
		r.Edit("f/head", "f/head", r.Deliver("f/head", "pay.xml", "<Pay><Account>wrong"+rows), "<Pay><Account>right"+rows)
		if want := []string{"wrong 1", "right 2"}; !slices.Equal(booked, want) {
			t.Errorf("with %q the bank has %q, want %q", key, booked, want)
		}
	}
}

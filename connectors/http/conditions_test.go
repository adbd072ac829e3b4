package http

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

// echoPartner answers with the status that the path names, and the body that the query does.
func echoPartner(t *testing.T) string {
	return startPartner(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", "/orders/7")
		w.WriteHeader(status)
		fmt.Fprint(w, r.URL.Query().Get("body"))
	}).URL
}

func TestConditionsJudgeTheAnswer(t *testing.T) {
	url := echoPartner(t)
	for _, c := range []struct{ settings, status, body, want string }{
		{`succeed_if: json.success`, "200", `{"success":true}`, `ok 200 OK: {"success":true}`},
		{`succeed_if: json.success`, "200", `{"success":false}`, `rejected unknown 200 OK: {"success":false}, which does not meet succeed_if`},
		{`succeed_if: json.success`, "200", `{}`, `rejected unknown 200 OK`},
		{`succeed_if: json.success`, "200", `Please log in`, `rejected unknown 200 OK: Please log in; cannot decide whether json.success: cannot read the JSON`},
		{`succeed_if: json.error == nil`, "503", `{"message":"busy"}`, `temporary 503`},
		{`succeed_if: status < 300 || status == 409`, "409", `already there`, `ok 409 Conflict: already there`},
		{`succeed_if: status < 300 || status == 409`, "500", ``, `temporary 500`},
		{`succeed_if: 'status == 303 && header["location"] startsWith "/orders/"'`, "303", ``, `ok 303`},
		{`succeed_if: status == 303`, "200", `the form again`, `rejected unknown 200`},
		{`succeed_if: json.s == "ok", reject_if: json.s == "no"`, "200", `{"s":"queued"}`, `rejected unknown 200`},
		{`reject_if: json.success == false`, "200", `{"success":false}`, `rejected 200 OK: {"success":false}, which meets reject_if`},
		{`reject_if: json.success == false`, "200", `{"success":true}`, `ok 200`},
		{`reject_if: json.success == false`, "204", ``, `ok 204`},
		{`reject_if: json.success == false`, "503", `<html>`, `temporary 503`},
		{`reject_if: json.success == false`, "503", `{"success":false}`, `temporary 503`},
		{`reject_if: json.success == false`, "429", `{"success":false}`, `temporary 429`},
		{`reject_if: json.success == false`, "401", `{"success":false}`, `denied 401`},
		{`reject_if: 'xpath("//S") == "ERR"'`, "200", `<R><S>OK</S><S>ERR</S></R>`, `rejected unknown 200`},
		{`succeed_if: 'xpath("//S") == "OK"'`, "200", `<R><S>OK</S><S>ERR</S></R>`, `rejected unknown 200`},
		{`succeed_if: 'xpath("//S") == "OK"'`, "200", `<R><S>OK</S><S>OK</S></R>`, `ok 200`},
		{`reject_if: status >= 500`, "504", ``, `rejected unknown 504`},
		{`reject_if: 'xpath("//faultcode") endsWith "Client"'`, "500", `<Fault><faultcode>s:Client</faultcode></Fault>`, `rejected 500`},
		{`succeed_if: status == 200, reject_if: 'text contains "ERROR"'`, "200", `ERROR 7`, `rejected 200`},
	} {
		s := buildSender(t, `{url: "%s/%s?body={{.Name}}", %s}`, url, c.status, c.settings)
		receipt, err := s.Send(t.Context(), flowtest.Deliver(flowtest.Message(c.body, []byte("file"))))
		got := "ok " + receipt.Summary
		if f := flow.AsFailure(err); f != nil && f.Unknown {
			got = fmt.Sprint(f.Class, " unknown ", f.Cause)
		} else if f != nil {
			got = fmt.Sprint(f.Class, " ", f.Cause)
		}
		got = strings.Replace(got, strings.TrimPrefix(url, "http://")+" answered ", "", 1)
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s with %s %s: got %s", c.settings, c.status, c.body, got)
		}
	}
}

func TestAJudgedAnswerGoesOnWhole(t *testing.T) {
	s := buildSender(t, `{url: "%s/200?body={{.Name}}", output: response, succeed_if: json.id > 0}`, echoPartner(t))
	m := flowtest.Message(`{"id":7}`, nil)
	m.Header = flow.Header{"Order": "A1", flow.UserHeader: "ann"}
	receipt, err := s.Send(t.Context(), flowtest.Deliver(m))
	must(t, err)
	defer receipt.Output.Body.(io.Closer).Close()
	body, err := io.ReadAll(receipt.Output.Body)
	must(t, err)
	if header := receipt.Output.Header; string(body) != m.Name || header["Order"] != "A1" || header[flow.UserHeader] != "" {
		t.Errorf("got %s with %v", body, header)
	}
}

func TestConditionsReadACompressedAnswer(t *testing.T) {
	for encoding, want := range map[string]string{"gzip": "meets reject_if", "br": "only gzip is read"} {
		partner := startPartner(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", encoding)
			packer := gzip.NewWriter(w)
			fmt.Fprint(packer, strings.Repeat("ERROR ", 100))
			packer.Close()
		})
		s := buildSender(t, `{url: "%s", reject_if: 'text contains "ERROR ERROR"'}`, partner.URL)
		if _, err := s.Send(t.Context(), flowtest.Deliver(flowtest.Message("a", nil))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", encoding, err)
		}
	}
}

package ack_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/connectors"
	"github.com/waybill-flow/waybill/flow/config"
)

const checkedFlow = `
defaults: {ordered: true, deadline: 1h, quota: 5/h, resend: {interval: 1m}}
flows:
  f:
    connectors:
      in: {type: http.receive, path: /in, auth: none, next: bank}
      bank: {type: http.send, url: "https://bank.example", next: wait}
      wait: {type: ack.wait, key: name, within: 4h}
      replies: {type: http.receive, path: /replies, auth: none, next: match}
      match: {type: ack.match, for: wait, key: text}
`

func TestCheck(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"", "", ""},
		{"for: wait", "for: f/wait, next: bank", ""},
		{"for: wait", "for: wiat", `did you mean "wait"`},
		{"for: wait", "for: bank", "waits for no file as its answer"},
		{"key: name, ", "", "needs key"},
		{", within: 4h", "", "within"},
		{"key: text", `key: 'xpath("//[")'`, "key"},
		{"within: 4h", "within: 4h, ordered: true", "would miss its own answer"},
		{"within: 4h", "within: 4h, quota: 1/h", "put the quota on the target"},
		{"within: 4h", "within: 4h, fallback: match", "no fallback takes it over"},
		{"within: 4h", "within: 4h, resend: {max_attempts: 2}", "set on_silence: resend"},
		{"within: 4h", "within: 4h, on_silence: resend, resend: {interval: 1h}", "resend.interval does nothing"},
		{"next: wait}\n      wait: {", "}\n      wait: {on_silence: resend, ", "nothing could be sent again"},
		{"within: 4h}", "within: 4h}\n      other: {type: ack.wait, key: name, within: 4h, on_silence: succeed}", "a refusal would be taken for silence"},
		{"next: wait}\n      wait: {", "next: rows}\n      rows: {type: split, format: lines, next: wait}\n      wait: {on_silence: resend, ", "with f/rows between"},
		{"next: wait}\n      wait: {", "next: [wait, also]}\n      also: {type: ack.wait, key: name, within: 1h}\n      wait: {on_silence: resend, ", "has answered at f/also"},
		{"next: wait}\n      wait: {", "next: [label, copy]}\n      copy: {type: discard}\n      label: {type: set, ref: name, next: wait}\n      wait: {on_silence: resend, ", ""},
		{"next: match}", "next: rows}\n      rows: {type: split, format: csv, key: id, next: label}\n      label: {type: set, ref: name, next: match}", "with key a refusal could be dropped"},
		{"next: match}", "next: once}\n      once: {type: dedupe, on_duplicate: discard, next: match}", "with on_duplicate a refusal could be dropped"},
		{"next: bank}", "next: rows}\n      rows: {type: split, format: csv, key: id, next: bank}", ""},
		{"type: ack.match, for: wait, key: text", "type: folder.send, path: ./replies", "no connector answers f/wait"},
	} {
		path := filepath.Join(t.TempDir(), "flows.yaml")
		if err := os.WriteFile(path, []byte(strings.Replace(checkedFlow, c.old, c.new, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, problems := config.Load(path, connectors.All())
		if c.want != "" && !strings.Contains(fmt.Sprint(problems), c.want) || c.want == "" && cfg == nil {
			t.Errorf("with %q the problems are %v, want %q", c.new, problems, c.want)
		}
	}
}

package http

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"

	"github.com/waybill-flow/waybill/connectors/kit/httpx"
	"github.com/waybill-flow/waybill/flow"
)

// Partners answer in the words of their own APIs. A field that tells of the outcome must plainly tell of a good one,
// and no other may speak of trouble.
const trouble = `error|fail|reject|rjct|refus|declin|denied|\bdeny|invalid|\bfault|exception|problem|\bnok\b|\bnack\b`

var (
	troubleField = regexp.MustCompile(`(?i)` + trouble + `|^err|^reason$`)
	verdictField = regexp.MustCompile(`(?i)(status|sts|result|outcome|verdict|decision|disposition|success|successful)$|^(is.?)?(ok|state|ack|accepted|approved|valid)$`)
	codeField    = regexp.MustCompile(`(?i)^((status|result|response|return).?)?code$`)
	// These may also hold a time or a count.
	doneField = regexp.MustCompile(`(?i)received|processed|imported|stored|delivered|acknowledged`)
	// These only repeat what the file has.
	nameField = regexp.MustCompile(`(?i)(name|file|path|url|id|currency)$`)

	troubleWord = regexp.MustCompile(`(?i)` + trouble)
	noTrouble   = regexp.MustCompile(`(?i)^(|false|0+|none|ok)$`)
	zeroCode    = regexp.MustCompile(`^0+$`)
	goodVerdict = regexp.MustCompile(`(?i)^(true|yes|20\d|ok|ack|acknowledged|success|successful|succeeded|accepted|approved|received|processed|` +
		`imported|stored|booked|delivered|confirmed|done|complete|completed|accp|acsc|acsp|actc)$`)
)

// readAck returns a nil refusal for a positive ack. One that it has not understood is neither kind.
func readAck(query url.Values, body []byte) (refusal *flow.Failure, understood bool) {
	var fields map[string]any
	if len(bytes.TrimSpace(body)) > 0 && json.Unmarshal(body, &fields) != nil {
		return nil, false
	}
	var ack struct{ Error json.RawMessage }
	_ = json.Unmarshal(body, &ack) // an empty body has no error
	var refuses any
	_ = json.Unmarshal(ack.Error, &refuses) // it is valid, or absent
	if saysAnything(refuses) {
		why := string(ack.Error)
		_ = json.Unmarshal(ack.Error, &why) // what is not a string is quoted as it came
		return flow.Fail(flow.Denied, "the partner refused it: %s", httpx.Quote(why, "")).
			WithHint("Settle with the partner whether it will accept the file as it is."), true
	}
	for name, values := range query {
		if name == "error" || slices.ContainsFunc(values, func(value string) bool { return raisesDoubt(name, value) }) {
			return nil, false
		}
	}
	return nil, !raisesDoubt("", fields)
}

// raisesDoubt says that a JSON value, or one within it, may tell of a failure.
func raisesDoubt(name string, value any) bool {
	switch v := value.(type) {
	case nil:
		return false
	case []any:
		return slices.ContainsFunc(v, func(element any) bool { return raisesDoubt(name, element) })
	case map[string]any:
		for field, inner := range v {
			if troubleField.MatchString(name) || raisesDoubt(field, inner) {
				return true
			}
		}
		return false
	}
	text := fmt.Sprint(value)
	switch {
	case troubleField.MatchString(name):
		return !noTrouble.MatchString(text)
	case codeField.MatchString(name):
		return !goodVerdict.MatchString(text) && !zeroCode.MatchString(text)
	case verdictField.MatchString(name):
		return !goodVerdict.MatchString(text)
	case doneField.MatchString(name) && text == "false":
		return true
	}
	return !nameField.MatchString(name) && troubleWord.MatchString(text)
}

// saysAnything is false for the ways in which APIs write that there is no error.
func saysAnything(value any) bool {
	switch v := value.(type) {
	case nil:
		return false
	case []any:
		return slices.ContainsFunc(v, saysAnything)
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(v)), saysAnything)
	}
	return !noTrouble.MatchString(fmt.Sprint(value))
}

package http

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/connectors/kit/httpx"
	"github.com/waybill-flow/waybill/flow"
)

// Partners answer in the words of their own APIs. A field that tells of the outcome must plainly tell of a good one.
var (
	troubleField = regexp.MustCompile(`(?i)error|fail|reject|refus|declin|denied|invalid|^fault|exception|problem|^reason$`)
	verdictField = regexp.MustCompile(`(?i)(status|status.?code|result|outcome|verdict|disposition|success|successful)$|^(is.?)?(ok|state|ack|accepted|valid)$`)
	// These may also hold a time or a count.
	doneField = regexp.MustCompile(`(?i)received|processed|imported|stored|delivered|acknowledged`)

	errorCode   = regexp.MustCompile(`^[45]\d\d$`)
	noTrouble   = regexp.MustCompile(`(?i)^(|false|0+|none|ok)$`)
	goodVerdict = regexp.MustCompile(`(?i)^(true|yes|20\d|ok|ack|acknowledged|success|successful|succeeded|accepted|received|processed|` +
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
	if why := string(ack.Error); !slices.Contains([]string{"", "null", "false", `""`}, why) {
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
	switch text := fmt.Sprint(value); {
	case troubleField.MatchString(name):
		return !noTrouble.MatchString(text)
	case verdictField.MatchString(name):
		return !goodVerdict.MatchString(text)
	case doneField.MatchString(name):
		return text == "false"
	default:
		return strings.EqualFold(name, "code") && errorCode.MatchString(text)
	}
}

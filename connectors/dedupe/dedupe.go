// Package dedupe holds back a message that has come before.
//
// The connector type [Connector] is supported for use outside this module.
package dedupe

import (
	"context"
	"encoding/hex"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/expression"
	"github.com/waybill-flow/waybill/flow"
)

// Connector is the type `dedupe`.
var Connector = flow.Define("dedupe", `Passes a message on, unchanged, unless one with the same key has passed within the window.

A repeat throws as rejected, and names the first job. Only `+"`waybill retry --force`"+` with that step's own ID lets it through.
A file whose first copy was canceled, superseded or rejected before any delivery is no repeat. See [Duplicates](../duplicates.md).`,
	func(s *settings, _ flow.Env) *screen { return &screen{s} }).
	WithSynonyms("dedup", "deduplicate", "duplicate", "duplicates", "unique")

type settings struct {
	Key         expression.Key `yaml:"key" doc:"An expression that gives what must not come twice, such as xpath(\"//GrpHdr/MsgId\"). Defaults to the payload's SHA-256."`
	Window      time.Duration  `yaml:"window" default:"30d" min:"1ms" doc:"How long a key counts after it has passed, whatever the retention."`
	OnDuplicate string         `yaml:"on_duplicate" default:"fail" enum:"fail,discard" doc:"With discard, a repeat that has the same bytes as the first ends quietly. One with other bytes still throws."`
}

// Traits asks for many workers, since a key takes far less time than its commit.
func (s *settings) Traits() flow.Traits {
	traits := flow.Traits{
		Workers: 64, Repeat: flow.RepeatSafe, Remembers: s.Window, KeepsPayload: true, ComparesBytes: s.Key.IsZero(),
		OnRepeat: "It remembers a key for " + flow.FormatDuration(s.Window) + ". A repeat within that time goes no further, " +
			"unless the first was canceled, superseded or rejected before any delivery. " +
			"An operator can let one through, as its failure says.",
	}
	if s.OnDuplicate == "discard" {
		traits.SkipsRepeats = "on_duplicate"
	}
	return traits
}

type screen struct{ *settings }

func (s *screen) Process(ctx context.Context, m flow.Message, emit flow.Emit) error {
	key, err := s.keyOf(ctx, m)
	if err != nil {
		return err
	}
	return emit(flow.Output{
		File:   flow.File{Name: m.Name, Header: m.Header, Payload: m.Payload},
		Unique: &flow.Unique{Key: key, Window: s.Window, DropEqual: s.OnDuplicate == "discard"},
	})
}

func (s *screen) keyOf(ctx context.Context, m flow.Message) (string, error) {
	if s.Key.IsZero() {
		sum := m.Payload.SHA256()
		return hex.EncodeToString(sum[:]), nil
	}
	scope := expression.NewScope(ctx, m)
	defer scope.Close()
	return s.Key.ByValue(scope)
}

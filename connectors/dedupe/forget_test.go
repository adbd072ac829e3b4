package dedupe_test

import (
	"testing"

	"github.com/waybill-flow/waybill/flow"
)

func TestAKeyThatCameOnceIsForgottenAfterTheWindow(t *testing.T) {
	s := start(t, "window: 10d")
	s.give("a", "pay")
	for _, want := range []int{1, 0} {
		s.skip(7 * flow.Day)
		if memory, err := s.Store().Memory(t.Context(), "f/once"); err != nil || memory.Arrivals != want {
			t.Errorf("it remembers %+v, %v, want %d keys", memory, err, want)
		}
	}
}

package store

import (
	"bytes"
	"testing"
)

func TestEveryChangedBitOfABodyIsSeen(t *testing.T) {
	want := Action{By: "ann", Verb: "retry", Object: "pay.csv"}
	body := encode(want)
	for name, sound := range map[string][]byte{"as written": body, "of format 1": must(encoder.Marshal(want))} {
		var got Action
		if err := Decode(sound, &got); err != nil || got != want {
			t.Errorf("a body %s gives %+v, %v", name, got, err)
		}
	}
	for bit := range 8 * len(body) {
		changed := bytes.Clone(body)
		changed[bit/8] ^= 1 << (bit % 8)
		if Decode(changed, new(Action)) == nil {
			t.Errorf("bit %d changes unseen", bit)
		}
	}
}

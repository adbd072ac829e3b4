package expression

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/waybill-flow/waybill/flow/flowtest"
)

// anyJSON draws a value that may repeat a name, or be broken.
func anyJSON(r *rapid.T, depth int) string {
	shape := rapid.SampledFrom([]string{"{}", "{}", "[]", ""}).Draw(r, "shape")
	if shape == "" || depth == 0 {
		return rapid.SampledFrom([]string{
			"1.50", "-0", "12345678901234567890", "1E3", `"é"`, `""`, `"\u00e9\n\""`, "true", " false ", "null", "\"\xff\"", "01",
		}).Draw(r, "value")
	}
	members := make([]string, rapid.IntRange(0, 3).Draw(r, "members"))
	for i := range members {
		if shape == "{}" {
			members[i] = rapid.SampledFrom([]string{`"a":`, `"b" : `, `"\u0061":`, `"":`}).Draw(r, "name")
		}
		members[i] += anyJSON(r, depth-1)
	}
	return shape[:1] + strings.Join(members, ",\n") + shape[1:]
}

func TestPickAgreesWithTheProgram(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		payload := rapid.SampledFrom([]string{"", "\ufeff"}).Draw(r, "start") + anyJSON(r, 3) + rapid.SampledFrom([]string{"", "\n", " 1"}).Draw(r, "end")
		m := flowtest.Message("a.json", []byte(payload))
		for _, path := range []string{"json", "json.a", `json[""]`, "json[0]", "json.a.b", "json.b[1]", "json[2].a"} {
			picked, computed := compute(t, path, m), compute(t, "true ? "+path+" : nil", m)
			if picked != computed {
				r.Fatalf("%s in %q: picked %s, computed %s", path, payload, picked, computed)
			}
		}
	})
}

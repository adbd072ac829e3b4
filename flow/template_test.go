package flow_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func TestTemplateFunctions(t *testing.T) {
	counters := new(flowtest.Counters)
	counters.Set("", 4712)
	m := flowtest.Message("in/Zoë.xml", nil)
	m.Counters = counters.ForStep()
	m.Header = flow.Header{"Invoice-Id": "17"}
	m.Received = time.Date(2030, 1, 31, 23, 30, 0, 0, time.FixedZone("", -3600))
	m.Item, m.ItemData = &flow.Item{Format: flow.ItemJSON}, flowtest.Bytes([]byte(`{"n": -1.50, "due": "28.02.2030", "none": null}`))
	for source, want := range map[string]string{
		`{{.Name | base | upper}} {{.Stem | lower}} {{dir .Name}}`:            "ZOË.XML in/zoë in",
		`{{.Sequence | pad 6}} {{.Sequence | pad 2}} {{.Sequence | right 3}}`: "004712 4712 712",
		`{{.Counter "shared"}}`: "1",
		`{{printf "%.1f %07.2f %04d %5s %x" .Item.n "1.005" .Size .Item.n 255}}`: "-1.5 0001.01 0000 -1.50 ff",
		`{{slice .Name 3 6}} {{slice .Name 6}} {{len .Stem}} {{len .Item}}`:      "Zoë .xml 6 3",
		`{{slice .Name 3 11}}`:     "out of range, since the length is 10",
		`{{printf "%d" .Item.n}}`:  `"-1.50" is no number for %d`,
		`{{printf "%s %s" .Name}}`: "does not fit its values",
		`{{gt "10000" "500"}} {{lt .Item.n 0}} {{ge "2030-01-02" "2030-01-10"}}`: "true true false",
		`{{gt "10000,00" "500,00"}}`: "are not both numbers",
		`{{.Item.none | pad 4}}`:     "put `default 0` before pad",
		`{{index .Header "Invoice-ID"}} {{if true}}{{index $.Header "invoice-id"}}{{end}}`: "17 17",
		`{{.Item.n | pad 7}}|{{.Stem | padRight 7}}|{{.Stem | left 9 | padLeft 7}}`:        "-001.50|in/Zoë | in/Zoë",
		`{{.Received | date "20060102"}} {{.Received | utc | date "0102-1504"}}`:           "20300131 0201-0030",
		`{{.Received | inZone "Asia/Tokyo" | date "15"}}`:                                  "09",
		`{{.Item.due | parseDate "02.01.2006" | addDays 1 | date "2006-01-02"}}`:           "2030-03-01",
		`{{.Item.none | default "x"}}{{index .Header "No" | default "y"}}`:                 "xy",
		`{{.Name | trimPrefix "in/" | trimSuffix ".xml" | replace "ë" "e " | trim}}`:       "Zoe",
		`{{.Item.due | parseDate "2006-01-02"}}`:                                           `"28.02.2030" is no date like "2006-01-02"`,
	} {
		got, err := flow.MustTemplate(source).Render(m)
		if got != want && (err == nil || !strings.HasSuffix(err.Error(), want)) {
			t.Errorf("%s: got %q, %v", source, got, err)
		}
	}
}

func TestTemplateMistakesAreFoundOnLoad(t *testing.T) {
	for source, want := range map[string]string{
		`{{.Sequence}}{{.Received | date "YYYYMMDD"}}`: "holds no date",
		`{{.Received | inZone "Mars/Base"}}`:           "no time zone",
		`{{.Name | pad 99999999}}`:                     "the width must be",
		`{{.Name | uppercase}}`:                        "the functions are upper",
		`{{pad .Sequence}}`:                            "wrong number of args",
		`{{.Counter "a/b"}}`:                           "slash",
	} {
		if _, err := flow.ParseTemplate(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

type storeDown struct{}

func (storeDown) Draw(flow.Draw) (int64, error) { return 0, flow.AsFailure(flow.ErrUnavailable) }

func TestAStoreThatIsDownIsNoFaultOfTheTemplate(t *testing.T) {
	m := flowtest.Message("a", nil)
	m.Counters = storeDown{}
	_, err := flow.MustTemplate("{{.Sequence}}").Render(m)
	if !errors.Is(err, flow.ErrUnavailable) || flow.AsFailure(err).Class != flow.Temporary {
		t.Errorf("got %v", err)
	}
}

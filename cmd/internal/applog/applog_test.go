package applog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
)

func TestSecretsStayMaskedAcrossReloads(t *testing.T) {
	cfg := &config.Config{Site: flow.Site{Data: t.TempDir(), Timezone: time.UTC}, Secrets: []flow.Secret{`old"secret`}}
	var terminal strings.Builder
	log := New(cfg, &terminal, config.Log{})
	defer log.Close()
	child := log.With("implied", `old"secret`)
	child.Debug("below the level")
	cfg.Secrets, cfg.Log = []flow.Secret{`new\secret`}, config.Log{Level: "debug", Format: "json"}
	log.Configure(cfg)
	child.Debug(`said new\secret`, "error", errors.New(`got old"secret`), "steps", 3)

	entries, err := (&Reader{Data: cfg.Site.Data}).Tail(0)
	if err != nil || len(entries) != 1 {
		t.Fatal(entries, err)
	}
	if got, want := entries[0].Text(time.UTC), `[DEBUG] said ***: error="got ***" implied="***" steps=3`; !strings.Contains(got, want) {
		t.Errorf("kept %s, want %s", got, want)
	}
	if got := terminal.String(); strings.Contains(got, "secret") || !strings.HasPrefix(got, `{"@level":"debug"`) {
		t.Errorf("the terminal got %s", got)
	}
}

func TestReadingCrossesRotations(t *testing.T) {
	data := t.TempDir()
	log := New(&config.Config{Site: flow.Site{Data: data}}, nil, config.Log{})
	defer log.Close()
	write := func(from, to int) {
		for i := from; i <= to; i++ {
			log.Info("passed over")
			if log.Warn(fmt.Sprint(i)); i%3 == 0 {
				time.Sleep(2 * time.Millisecond) // older files are named to the millisecond
				if err := log.file.Rotate(); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	write(1, 4)
	r := Reader{Data: data, Level: "warn"}
	entries, err := r.Tail(3)
	if err != nil {
		t.Fatal(err)
	}
	write(5, 10)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := r.Follow(ctx, func(e Entry) { entries = append(entries, e) }); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, e := range entries {
		got = append(got, e.Message)
	}
	if strings.Join(got, " ") != "2 3 4 5 6 7 8 9 10" {
		t.Errorf("read %v", got)
	}
}

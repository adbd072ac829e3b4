package engine_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/store"
)

type discard struct{}

func (discard) Send(context.Context, flow.Delivery) (flow.Receipt, error) { return flow.Receipt{}, nil }

// BenchmarkDeliver is the engine's and the store's own share of a relay: 1 KiB, synced, from 64 senders.
func BenchmarkDeliver(b *testing.B) {
	path := filepath.Join(b.TempDir(), "flows.yaml")
	must(0, os.WriteFile(path, []byte(flowFile("out: {type: discard, workers: 32}")), 0o600))
	cfg, problems := config.Load(path, []flow.Type{flow.Define("discard", "", func(*struct{}, flow.Env) discard { return discard{} })})
	must(0, problems.Err())
	st := must(store.Open(ctx, store.Options{Dir: cfg.Site.Data}))
	defer st.Close()
	e := must(engine.New(ctx, cfg, st, engine.Options{}))
	defer e.Stop()
	must(0, e.Start(ctx))

	payload := make([]byte, 1024)
	b.ReportAllocs()
	b.SetParallelism(32)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			must(e.Submit(ctx, "f/out", flow.File{Name: "order.json", Body: bytes.NewReader(payload)}, ""))
		}
	})
	must(e.Settle(ctx))
	b.ReportMetric(float64(b.N)/float64(st.Commits()), "messages/commit")
}

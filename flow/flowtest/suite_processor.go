package flowtest

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/waybill-flow/waybill/flow"
)

// Processor is the conformance suite for a processor. Call Run from a test that is not parallel.
type Processor struct {
	Type flow.Type
	// Settings returns the processor's YAML for one check.
	Settings func(t *testing.T, env *Env) string
	// Wrap makes an input that carries data, as an archive carries a file. Nil passes data itself.
	Wrap func(t *testing.T, data []byte) []byte
	// Unwrap gets the data back from the outputs. Nil joins them.
	Unwrap func(t *testing.T, outputs Outputs) []byte
	// Skip maps the name of a check to the reason why it cannot apply.
	Skip map[string]string
}

// Run runs each check as a subtest.
func (s Processor) Run(t *testing.T) {
	t.Helper()
	runChecks(t, s.Type, flow.RoleProcessor, s.Skip, []check{
		{"constructor", s.constructor}, {"payloads", s.payloads}, {"names", s.names}, {"concurrent", s.concurrent},
		{"emit_fails", s.emitFails}, {"canceled", s.canceled}, {"close", s.close},
	})
}

func (s Processor) start(t *testing.T) flow.Processor {
	env := NewEnv(t)
	return env.Build(t, s.Type, s.Settings(t, env)).(flow.Processor)
}

func (s Processor) input(t *testing.T, f File) flow.Message {
	if s.Wrap != nil {
		f.Data = s.Wrap(t, f.Data)
	}
	return Message(f.Name, f.Data)
}

// process returns the attempt's error, and fails the test if a success did not carry the data through.
func (s Processor) process(ctx context.Context, t *testing.T, p flow.Processor, f File) error {
	outputs, err := Process(ctx, p, s.input(t, f))
	if err != nil {
		return err
	}
	got := File{Name: f.Name}
	if s.Unwrap != nil {
		got.Data = s.Unwrap(t, outputs)
	} else {
		for _, o := range outputs {
			got.Data = append(got.Data, o.Data...)
		}
	}
	wantFiles(t, []File{got}, f)
	return nil
}

func (s Processor) wantProcessed(t *testing.T, p flow.Processor, files ...File) {
	for _, f := range files {
		if err := s.process(t.Context(), t, p, f); err != nil {
			t.Errorf("processing %q: %v", f.Name, err)
		}
	}
}

func (s Processor) constructor(t *testing.T) {
	env := NewEnv(t)
	s.wantProcessed(t, constructBlind(t, env, s.Type, s.Settings(t, env)).(flow.Processor), plain("a.txt"))
}

func (s Processor) payloads(t *testing.T) { s.wantProcessed(t, s.start(t), samples()...) }

func (s Processor) names(t *testing.T) {
	p := s.start(t)
	for _, name := range append(AwkwardNames(), escapingNames...) {
		if err := s.process(t.Context(), t, p, plain(name)); err != nil {
			wantClassed(t, fmt.Sprintf("processing %q", name), err)
		}
	}
	s.wantProcessed(t, p, plain("after.txt"))
}

func (s Processor) concurrent(t *testing.T) {
	p := s.start(t)
	inParallel(crowd(), func(f File) { s.wantProcessed(t, p, f) })
}

func (s Processor) emitFails(t *testing.T) {
	p, m := s.start(t), s.input(t, plain("a.txt"))
	err := promptly(t, "Process", func() error {
		return p.Process(t.Context(), m, func(flow.Output) error { return flow.ErrUnavailable })
	})
	if !errors.Is(err, flow.ErrUnavailable) {
		t.Errorf("got %v, want the error of Emit in the chain", err)
	}
}

func (s Processor) canceled(t *testing.T) {
	p := s.start(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_ = promptly(t, "a canceled Process", func() error { return s.process(ctx, t, p, plain("a.txt")) })
}

func (s Processor) close(t *testing.T) {
	env := NewEnv(t)
	settings := s.Settings(t, env)
	leavesNothing(t, env, func() { s.wantProcessed(t, env.Build(t, s.Type, settings).(flow.Processor), plain("a.txt")) })
}

package flowtest

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/waybill-flow/waybill/flow"
)

// Target is the conformance suite for a target. Call Run from a test that is not parallel.
type Target struct {
	Type flow.Type
	// Start sets up a new, empty partner for one check.
	Start func(t *testing.T, env *Env) Partner
	// At returns settings for a partner at a loopback address, where the suite puts dead and silent
	// ones. It is nil for a target that uses no network.
	At func(t *testing.T, env *Env, host string, port int) string
	// Broken returns settings under which no send can work, for a target without At.
	Broken func(t *testing.T, env *Env) string
	// Skip maps the name of a check to the reason why it cannot apply.
	Skip map[string]string
}

// A Partner is the far end of a target.
type Partner struct {
	// Settings is the target's YAML.
	Settings string
	// Received returns every file that the partner holds, leaving out temporary ones.
	Received func() []File
}

// Run runs each check as a subtest.
func (s Target) Run(t *testing.T) {
	t.Helper()
	runChecks(t, s.Type, flow.RoleTarget, s.Skip, []check{
		{"constructor", s.constructor}, {"payloads", s.payloads}, {"names", s.names}, {"concurrent", s.concurrent},
		{"damaged", s.damaged}, {"canceled", s.canceled}, {"dead", s.dead}, {"repeat", s.repeat}, {"close", s.close},
	})
}

func (s Target) start(t *testing.T) (flow.Target, Partner) {
	env := NewEnv(t)
	partner := s.Start(t, env)
	return env.Build(t, s.Type, partner.Settings).(flow.Target), partner
}

func (s Target) at(t *testing.T, addr string) flow.Target {
	env, at := NewEnv(t), netip.MustParseAddrPort(addr)
	return env.Build(t, s.Type, s.At(t, env, at.Addr().String(), int(at.Port()))).(flow.Target)
}

// Send makes one attempt as the engine does, which includes closing the receipt's output unread.
func Send(ctx context.Context, target flow.Target, d flow.Delivery) error {
	receipt, err := target.Send(ctx, d)
	if receipt.Output != nil {
		if closer, ok := receipt.Output.Body.(io.Closer); ok {
			closer.Close()
		}
	}
	return err
}

func (f File) delivery() flow.Delivery { return Deliver(Message(f.Name, f.Data)) }

func wantSent(t *testing.T, target flow.Target, files ...File) {
	t.Helper()
	for _, f := range files {
		if err := Send(t.Context(), target, f.delivery()); err != nil {
			t.Errorf("sending %q: %v", f.Name, err)
		}
	}
}

func (s Target) constructor(t *testing.T) {
	env := NewEnv(t)
	partner := s.Start(t, env)
	wantSent(t, constructBlind(t, env, s.Type, partner.Settings).(flow.Target), plain("a.txt"))
	wantFiles(t, partner.Received(), plain("a.txt"))
	if s.At != nil {
		addr, calls := rudePartner(t, func() {})
		s.at(t, addr)
		if calls.Load() > 0 {
			t.Error("the constructor connected to the partner")
		}
	}
}

func (s Target) payloads(t *testing.T) {
	target, partner := s.start(t)
	files := samples()
	wantSent(t, target, files...)
	wantFiles(t, partner.Received(), files...)
}

func (s Target) names(t *testing.T) {
	target, partner := s.start(t)
	var sent []File
	for _, name := range append(AwkwardNames(), escapingNames...) {
		err := Send(t.Context(), target, plain(name).delivery())
		if err == nil {
			sent = append(sent, plain(name))
			continue
		}
		wantClassed(t, fmt.Sprintf("sending %q", name), err)
		if flow.AsFailure(err).Outage != flow.NoOutage {
			t.Errorf("%q did not fail alone, but as an outage: %v", name, err)
		}
	}
	wantSent(t, target, plain("after.txt"))
	wantFiles(t, partner.Received(), append(sent, plain("after.txt"))...)
}

func (s Target) concurrent(t *testing.T) {
	target, partner := s.start(t)
	inParallel(crowd(), func(f File) { wantSent(t, target, f) })
	wantFiles(t, partner.Received(), crowd()...)
}

func (s Target) damaged(t *testing.T) {
	target, partner := s.start(t)
	for _, size := range []int64{100, 200 << 10} {
		if Send(t.Context(), target, Deliver(MessageOf("damaged.dat", Damaged(Large(size))))) == nil {
			t.Errorf("a payload of %d bytes that could not be read counts as sent", size)
		}
	}
	wantFiles(t, partner.Received())
}

func (s Target) canceled(t *testing.T) {
	target, partner := s.start(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	send := func() error { return Send(ctx, target, plain("a.txt").delivery()) }
	if promptly(t, "a canceled Send", send) == nil {
		wantFiles(t, partner.Received(), plain("a.txt"))
	}
	if s.At == nil {
		return
	}
	ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	addr, _ := rudePartner(t, func() {
		cancel()
		<-t.Context().Done()
	})
	target = s.at(t, addr)
	if promptly(t, "a canceled Send to a silent partner", send) == nil {
		t.Error("a send to a silent partner succeeded")
	}
}

func (s Target) dead(t *testing.T) {
	send := func(target flow.Target) error {
		return promptly(t, "Send", func() error { return Send(t.Context(), target, plain("a.txt").delivery()) })
	}
	if s.At == nil {
		if s.Broken == nil {
			t.Fatal("the suite needs At or Broken")
		}
		env := NewEnv(t)
		wantClassed(t, "a broken partner", send(env.Build(t, s.Type, s.Broken(t, env)).(flow.Target)))
		return
	}
	f := flow.AsFailure(send(s.at(t, DeadAddr(t))))
	if f == nil || f.Class != flow.Unreachable || f.Outage != flow.ConnectOutage || f.Unknown {
		t.Errorf("a closed port: got %#v, want an unreachable failure in a connect outage", f)
	}
	addr, calls := rudePartner(t, func() {})
	wantClassed(t, "a partner that hangs up", send(s.at(t, addr)))
	if n := calls.Load(); n != 1 {
		t.Errorf("one attempt made %d connections; only the engine retries", n)
	}
}

// repeat is a crash between a send and its commit: the step runs again with its checkpoint.
func (s Target) repeat(t *testing.T) {
	env := NewEnv(t)
	partner := s.Start(t, env)
	traiter, ok := env.Settings(t, s.Type, partner.Settings).(flow.Traiter)
	if !ok || traiter.Traits().Repeat != flow.RepeatSafe {
		t.Skip("the target does not say that repeats are safe")
	}
	file := plain("a.txt")
	step := NewStep(Message(file.Name, file.Data))
	for range 2 {
		must(t, Send(t.Context(), env.Build(t, s.Type, partner.Settings).(flow.Target), step.Delivery()))
	}
	wantFiles(t, partner.Received(), file)
}

func (s Target) close(t *testing.T) {
	env := NewEnv(t)
	partner := s.Start(t, env)
	leavesNothing(t, env, func() { wantSent(t, env.Build(t, s.Type, partner.Settings).(flow.Target), plain("a.txt")) })
}

// rudePartner counts connections, and closes each when treat returns.
func rudePartner(t *testing.T, treat func()) (addr string, calls *atomic.Int64) {
	listener, calls := listen(t), new(atomic.Int64)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			calls.Add(1)
			treat()
			conn.Close()
		}
	}()
	return listener.Addr().String(), calls
}

package enginetest

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// A Partner is what stands behind a connector of these types, across restarts:
//
//	test.send     a target, with the settings acks, safe, overwrite and burst
//	test.receive  a source that polls every `poll`, and finds nothing unless scripted
//	test.process  a processor that passes its message on unless scripted
type Partner struct {
	rig *Rig

	mu      sync.Mutex
	sends   []Send
	polls   []time.Duration
	send    func(context.Context, Send) error
	poll    func(context.Context, flow.Intake) error
	fetch   func(key string, keep func(flow.File) error) error
	process func(context.Context, flow.Message, flow.Emit) error
}

// A Send is one attempt as the partner saw it.
type Send struct {
	flow.Delivery
	Data string
	// At counts from Epoch, and Number from 1 over all the partner's sends.
	At     time.Duration
	Number int
	// Digest is the size of the digest that the message was part of, or zero.
	Digest int
}

// Partner returns the partner of a connector.
func (r *Rig) Partner(connector flow.Address) *Partner {
	p, _ := r.partners.LoadOrStore(connector, &Partner{rig: r})
	return p.(*Partner)
}

// OnSend scripts the answer to each send. With nil, they succeed.
func (p *Partner) OnSend(answer func(context.Context, Send) error) { set(p, &p.send, answer) }

// Fails answers every send with a failure of the class.
func (p *Partner) Fails(class flow.Class) {
	p.OnSend(func(context.Context, Send) error { return flow.Fail(class, "the partner says no") })
}

// OnPoll scripts a source's passes.
func (p *Partner) OnPoll(poll func(context.Context, flow.Intake) error) { set(p, &p.poll, poll) }

// OnFetch scripts the fetching of deferred files.
func (p *Partner) OnFetch(fetch func(key string, keep func(flow.File) error) error) {
	set(p, &p.fetch, fetch)
}

// OnProcess scripts a processor.
func (p *Partner) OnProcess(process func(context.Context, flow.Message, flow.Emit) error) {
	set(p, &p.process, process)
}

// Sends returns every send so far, failed ones included.
func (p *Partner) Sends() []Send { return slices.Clone(get(p, &p.sends)) }

// Times returns when the sends were, from Epoch.
func (p *Partner) Times() (times []time.Duration) {
	for _, s := range p.Sends() {
		times = append(times, s.At)
	}
	return times
}

// Polls returns when the passes were, from Epoch.
func (p *Partner) Polls() []time.Duration { return slices.Clone(get(p, &p.polls)) }

func set[T any](p *Partner, field *T, value T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*field = value
}

func get[T any](p *Partner, field *T) T {
	p.mu.Lock()
	defer p.mu.Unlock()
	return *field
}

type sendSettings struct {
	Acks      bool `yaml:"acks" doc:"Waits for an ack."`
	Safe      bool `yaml:"safe" doc:"A repeat makes no second copy."`
	Doubles   bool `yaml:"doubles" doc:"A repeat makes a second copy."`
	Overwrite bool `yaml:"overwrite" doc:"A message replaces the last of its name."`
	Burst     int  `yaml:"burst" doc:"Single sends in five minutes."`

	To string `yaml:"to" doc:"The recipient."`
}

func (s *sendSettings) Traits() flow.Traits {
	t := flow.Traits{Acks: s.Acks, Recipient: s.To, Burst: flow.Burst{Count: s.Burst, Window: 5 * time.Minute, Every: time.Minute}}
	if s.Safe {
		t.Repeat = flow.RepeatSafe
	} else if s.Doubles {
		t.Repeat = flow.RepeatDoubles
	}
	return t
}

type target struct {
	*Partner
	*sendSettings
}

func (t target) Send(ctx context.Context, d flow.Delivery) (flow.Receipt, error) {
	return flow.Receipt{AwaitAck: t.Acks}, t.receive(ctx, d, 0)
}

func (t target) SendDigest(ctx context.Context, ds []flow.Delivery) (errs []error) {
	for _, d := range ds {
		errs = append(errs, t.receive(ctx, d, len(ds)))
	}
	return errs
}

func (t target) Destination(m flow.Message) string {
	if t.Overwrite {
		return m.Name
	}
	return ""
}

func (p *Partner) receive(ctx context.Context, d flow.Delivery, digest int) error {
	data, err := flow.ReadAll(d.Payload)
	if err != nil {
		return err
	}
	p.mu.Lock()
	s := Send{Delivery: d, Data: string(data), At: p.rig.Now().Sub(Epoch), Number: len(p.sends) + 1, Digest: digest}
	p.sends = append(p.sends, s)
	answer := p.send
	p.mu.Unlock()
	if answer == nil {
		return nil
	}
	return answer(ctx, s)
}

type receiveSettings struct {
	Poll     time.Duration `yaml:"poll" default:"24h" doc:"The time between passes."`
	Schedule flow.Cron     `yaml:"schedule" doc:"The times of the passes."`
	Keeps    bool          `yaml:"keeps" doc:"Files stay after they are taken."`
	Folder   string        `yaml:"folder" doc:"The folder that it stands for, on a server."`
}

func (s *receiveSettings) Traits() flow.Traits {
	t := flow.Traits{Poll: s.Poll, Keeps: s.Keeps}
	if !s.Schedule.IsZero() {
		t.Poll, t.Schedule = 0, s.Schedule
	}
	if s.Folder != "" {
		top := func(name string) bool { return name == "." }
		all := func(string) bool { return true }
		t.Folders = []flow.Folder{{Key: "folder", Server: "test:", Path: s.Folder, Use: flow.FolderTaken, Enters: top, Sees: top, Touches: all}}
	}
	return t
}

type source struct{ *Partner }

func (s source) Poll(ctx context.Context, in flow.Intake) error {
	set(s.Partner, &s.polls, append(s.Polls(), s.rig.Now().Sub(Epoch)))
	if poll := get(s.Partner, &s.poll); poll != nil {
		return poll(ctx, in)
	}
	return nil
}

func (s source) Fetch(_ context.Context, key string, keep func(flow.File) error) error {
	if fetch := get(s.Partner, &s.fetch); fetch != nil {
		return fetch(key, keep)
	}
	return keep(flow.File{Name: key, Body: bytes.NewReader(nil)})
}

type processor struct{ *Partner }

func (p processor) Process(ctx context.Context, m flow.Message, emit flow.Emit) error {
	if process := get(p.Partner, &p.process); process != nil {
		return process(ctx, m, emit)
	}
	return emit(flow.Output{File: flow.File{Name: m.Name, Header: m.Header, Payload: m.Payload}})
}

func (r *Rig) partnerTypes() []flow.Type {
	return []flow.Type{
		flow.Define("test.send", "", func(s *sendSettings, env flow.Env) target { return target{r.Partner(env.Address), s} }),
		flow.Define("test.receive", "", func(_ *receiveSettings, env flow.Env) source { return source{r.Partner(env.Address)} },
			flow.TroubleKind{Name: "refused", Noun: "refused inbound message"}),
		flow.Define("test.process", "", func(_ *struct{}, env flow.Env) processor { return processor{r.Partner(env.Address)} }),
	}
}

package drill

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/notify"
)

// standIn returns a node whose connector reaches nothing outside the drill.
func (r *run) standIn(actual *config.Node) *config.Node {
	node, p := *actual, r.partner(actual.Address)
	node.Rule.Retry.Jitter = 0
	if actual.Type.Role == flow.RoleSource {
		s := newSource(p, &node)
		r.sources[node.Address] = s
		node.Type.New = func(flow.Settings, flow.Env) flow.Connector { return s }
		return &node
	}
	node.Type.New = func(settings flow.Settings, env flow.Env) flow.Connector {
		switch {
		case actual.Type.Name == notify.Connector.Name:
			return newMailer(p, settings, env)
		case actual.Rule.Waits():
			return newWaiter(p, actual, env)
		case actual.Traits.Discards:
			return actual.Type.New(settings, env)
		case actual.Type.Role == flow.RoleTarget:
			return newTarget(p, actual, env)
		case !actual.IsPure() || actual.Lacks != nil:
			return processor{p, nil}
		}
		// Keys are judged by today's date, not by the drill's.
		env.Now = time.Now
		connector := actual.Type.New(settings, env)
		if b, ok := connector.(flow.Batcher); ok {
			return batcher{p, b}
		}
		return processor{p, connector.(flow.Processor)}
	}
	return &node
}

// A partner plays the scripts of one connector.
type partner struct {
	run     *run
	address flow.Address
	scripts []script
}

func (r *run) partner(address flow.Address) partner { return partner{r, address, r.Partners[address]} }

// find returns the first script that is in force now and fits, or one in which all goes well.
func (p partner) find(fits func(script) bool) script {
	now := p.run.now()
	for _, s := range p.scripts {
		if from, until := s.span(p.run.start); !now.Before(from) && (until.IsZero() || now.Before(until)) && fits(s) {
			return s
		}
	}
	return script{}
}

// scriptFor returns the script for an attempt at a message.
func (p partner) scriptFor(ctx context.Context, m flow.Message) script {
	return p.find(func(s script) bool {
		if !matches(s.Name, m.Name) {
			return false
		} else if s.Attempts == 0 {
			return true
		}
		// The attempt's number comes from the store. During an outage the engine tries one step and counts
		// an attempt for many, so the partner does not see them all.
		step, err := p.run.store.Step(context.WithoutCancel(ctx), m.Step)
		p.run.abort(err)
		return step.Tries < s.Attempts
	})
}

// Probe implements flow.Prober. Where the answer depends on the file, it leaves the try to a real step.
func (p partner) Probe(context.Context) error {
	if s := p.find(func(script) bool { return true }); s.Name == "" && s.Attempts == 0 {
		return s.failure()
	}
	return nil
}

func (s script) failure() error {
	fail := func(class flow.Class, cause string) *flow.Failure {
		f := flow.Fail(class, "%s", cmp.Or(s.Cause, cause))
		if s.Name != "" {
			f.Outage = flow.NoOutage
		}
		return f
	}
	switch s.Fails {
	case "":
		return nil
	case loginRefused:
		return fail(flow.Denied, "the login is refused").During(flow.LoginOutage)
	case answerLost:
		return fail(flow.Temporary, "the answer was lost").MayHaveDelivered()
	}
	return fail(flow.Class(s.Fails), map[flow.Class]string{
		flow.Unreachable: "no connection", flow.Temporary: "the partner is busy",
		flow.Denied: "permission denied", flow.Rejected: "the file is refused",
	}[flow.Class(s.Fails)])
}

func (s script) output(m flow.Message) flow.File {
	if s.Output == nil {
		return flow.File{Name: m.Name, Header: m.Header, Payload: m.Payload}
	}
	return flow.File{Name: m.Name, Header: m.Header, Body: strings.NewReader(*s.Output)}
}

type target struct {
	partner
	acks bool
}

// An overwriter asks the real target, which does no I/O to answer, what a message replaces.
type overwriter struct {
	target
	flow.Overwriter
}

func newTarget(p partner, node *config.Node, env flow.Env) flow.Connector {
	t := target{p, node.Traits.Acks}
	actual := node.Type.New(node.Settings, env)
	if closer, ok := actual.(io.Closer); ok {
		defer closer.Close()
	}
	if o, ok := actual.(flow.Overwriter); ok {
		return overwriter{t, o}
	}
	return t
}

func (t target) Send(ctx context.Context, d flow.Delivery) (flow.Receipt, error) {
	s := t.scriptFor(ctx, d.Message)
	if err := s.failure(); err != nil {
		return flow.Receipt{}, err
	}
	if t.acks && s.Ack != ackNever {
		var refusal *flow.Failure
		if s.Ack == ackRefuses {
			refusal = flow.Fail(flow.Denied, "%s", cmp.Or(s.Cause, "the partner refuses the file"))
		}
		t.run.plan(t.run.now().Add(s.AckAfter), byPartner, func(ctx context.Context) error {
			if !t.run.engine.Running() {
				return nil // nobody listens, so the ack is lost
			}
			return t.run.engine.Acks().Ack(ctx, d.Step, flow.Receipt{}, refusal)
		})
	}
	receipt := flow.Receipt{AwaitAck: t.acks}
	if s.Output != nil {
		receipt.Output = new(s.output(d.Message))
	}
	return receipt, nil
}

// A processor fails as scripted, and otherwise runs the real one if there is one.
type processor struct {
	partner
	actual flow.Processor
}

func (p processor) Process(ctx context.Context, m flow.Message, emit flow.Emit) error {
	s := p.scriptFor(ctx, m)
	if err := s.failure(); err != nil {
		return err
	} else if p.actual != nil {
		return p.actual.Process(ctx, m, emit)
	}
	return emit(flow.Output{File: s.output(m)})
}

// Vet implements flow.Vetter.
func (p processor) Vet(ctx context.Context, m flow.Message) (shape string, err error) {
	if vetter, ok := p.actual.(flow.Vetter); ok {
		return vetter.Vet(ctx, m)
	}
	return "", nil
}

// A batcher fails its members as scripted, and otherwise is the real one.
type batcher struct {
	partner
	flow.Batcher
}

func (b batcher) Admit(ctx context.Context, m flow.Message) (flow.Member, error) {
	if err := b.scriptFor(ctx, m).failure(); err != nil {
		return flow.Member{}, err
	}
	return b.Batcher.Admit(ctx, m)
}

// A mailer is the real notify connector, whose mail goes on the drill's record.
type mailer struct {
	partner
	actual notify.Sender
}

func newMailer(p partner, settings flow.Settings, env flow.Env) mailer {
	return mailer{p, notify.Through(settings, env, func(m notify.Mail) error {
		return p.run.post(notification{from: p.address, to: m.Recipients(), isMail: true, Letter: m.Letter})
	})}
}

func (m mailer) Probe(ctx context.Context) error {
	return cmp.Or(m.partner.Probe(ctx), m.run.partner(mailServer).Probe(ctx))
}

func (m mailer) Send(ctx context.Context, d flow.Delivery) (flow.Receipt, error) {
	if err := m.scriptFor(ctx, d.Message).failure(); err != nil {
		return flow.Receipt{}, err
	}
	return m.actual.Send(ctx, d)
}

func (m mailer) SendDigest(ctx context.Context, ds []flow.Delivery) []error {
	for _, d := range ds {
		if err := m.scriptFor(ctx, d.Message).failure(); err != nil {
			return slices.Repeat([]error{err}, len(ds))
		}
	}
	return m.actual.SendDigest(ctx, ds)
}

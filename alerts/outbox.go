package alerts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/notify"
)

const (
	maxRetry = 30 * time.Second
	// patience is how long Work waits for a sink before it looks for new notices.
	patience = time.Second
	// hung is how long a failed try must take for Work to return before it tries that sink again,
	// so that two sinks that hang by turns cannot keep it for ever.
	hung = 5 * time.Second
	// stuckAfter is how long a sink may fail before the other sinks are told.
	stuckAfter = 5 * time.Minute
)

// An Envelope is one alert on its way to one sink.
type Envelope struct {
	// Seq is its place in the outbox.
	Seq  int64  `json:"seq"`
	Sink string `json:"sink"`
	// To is a mail's recipients, and Progress what became of them.
	To       []string        `json:"to,omitempty"`
	Progress notify.Progress `json:"progress,omitzero"`
	Alert    Alert           `json:"alert"`
	Tries    int             `json:"tries"`
	// Sent is zero while it waits, and if it was dropped because no sink hears it any more.
	Sent    time.Time `json:"sent,omitzero"`
	Dropped bool      `json:"dropped,omitempty"`
	// Error is that of the latest try.
	Error string `json:"error,omitempty"`
}

func open(l store.Letter) (e Envelope, err error) {
	if err := json.Unmarshal(l.Body, &e); err != nil {
		return e, fmt.Errorf("alert %d in the outbox: %w", l.Seq, err)
	}
	e.Seq, e.Sink = l.Seq, l.Sink
	return e, nil
}

// A lane is one sink's turn at its letters. Lanes run side by side.
type lane struct {
	name string
	// due is the time of the next try, unless a letter newer than tried comes first.
	due      time.Time
	tried    int64
	failures int
	// unrecorded are tries that the store could not take. They keep a full disk from making a storm.
	unrecorded map[int64]store.Letter
}

// A round is the lanes that one call of Work has started.
type round struct {
	*Sink
	busy, hung map[string]bool
	done       chan turn
}

type turn struct {
	lane    *lane
	started time.Time
	took    time.Duration
	err     error
}

func (s *Sink) newRound() *round {
	return &round{Sink: s, busy: map[string]bool{}, hung: map[string]bool{}, done: make(chan turn)}
}

// start starts the lanes that are due, and returns when the first of the others is.
func (r *round) start(ctx context.Context) (next time.Time, err error) {
	queues, err := r.store.LetterQueues(ctx)
	if err != nil {
		return next, err
	}
	now, settings := r.now(), r.known
	consider := func(name string, newest int64, run func(*lane) error) {
		l := r.lanes[name]
		if l == nil {
			l = &lane{name: name, unrecorded: map[int64]store.Letter{}}
			r.lanes[name] = l
		}
		if r.busy[name] {
			return
		}
		if newest > l.tried || l.due.Sub(now) > settings.longestWait(name) { // or the clock was set back
			l.due = now
		}
		if r.hung[name] || l.due.After(now) {
			next = flow.Earliest(next, later(l.due, now))
			return
		}
		r.busy[name], l.tried = true, newest
		go func() {
			began := time.Now()
			err := run(l)
			r.done <- turn{l, now, time.Since(began), err}
		}()
	}
	for _, q := range queues {
		consider(q.Sink, q.Newest, func(l *lane) error { return r.deliver(ctx, settings, l) })
	}
	if settings.Heartbeat != nil && r.opts.Send == nil {
		consider(SinkHeartbeat, 0, func(*lane) error { return ping(ctx, settings.Heartbeat) })
	}
	return next, nil
}

func (s *settings) longestWait(sink string) time.Duration {
	if sink == SinkHeartbeat && s.Heartbeat != nil {
		return s.Heartbeat.Every
	}
	return maxRetry
}

// wait returns once a lane has ended or patience has run out, or false at once if none is running.
func (r *round) wait() bool {
	if len(r.busy) == 0 {
		return false
	}
	select {
	case t := <-r.done:
		r.end(t)
	case <-time.After(patience):
	}
	return true
}

func (r *round) finish() {
	for len(r.busy) > 0 {
		r.end(<-r.done)
	}
}

func (r *round) end(t turn) {
	l, wait := t.lane, r.known.longestWait(t.lane.name)
	delete(r.busy, l.name)
	r.hung[l.name] = t.took > hung && (t.err != nil || l.name == SinkHeartbeat)
	switch {
	case errors.Is(t.err, context.Canceled):
	case t.err != nil:
		if l.failures++; l.failures == 1 {
			r.opts.Log.Error("an alert sink failed, and will be tried again", "sink", l.name, "error", r.known.describe(t.err))
		}
	case l.failures > 0:
		r.opts.Log.Info("an alert sink works again", "sink", l.name)
		l.failures = 0
	}
	if l.name != SinkHeartbeat {
		if wait = min(wait, time.Second<<min(l.failures, 5)); t.err == nil {
			wait, l.tried = 0, 0
		}
	}
	l.due = t.started.Add(wait)
}

func (s *settings) describe(err error) string {
	f := flow.AsFailure(err)
	if f.Hint != "" {
		f.Cause += ". " + f.Hint
	}
	return notify.Line(s.mask(f.Cause))
}

// deliver tries each waiting letter of a sink once, in order. One that is refused holds up no other.
func (s *Sink) deliver(ctx context.Context, settings *settings, l *lane) (failure error) {
	for letter, err := range s.store.WaitingLetters(ctx, l.name) {
		if err != nil {
			return err
		}
		if latest, ok := l.unrecorded[letter.Seq]; ok {
			letter = latest
		}
		if letter.Ended.IsZero() {
			if err = s.try(ctx, settings, &letter); err != nil {
				failure = err
			}
			if err != nil && ctx.Err() != nil {
				letter.Error = "" // being stopped says nothing about the sink
			}
		}
		delete(l.unrecorded, letter.Seq)
		if err := s.store.UpdateLetter(context.WithoutCancel(ctx), letter); err != nil {
			l.unrecorded[letter.Seq], failure = letter, err
		}
		if err != nil && (flow.AsFailure(err).Outage != flow.NoOutage || errors.Is(err, os.ErrDeadlineExceeded) || ctx.Err() != nil) {
			break
		}
	}
	return failure
}

// try writes its outcome into the letter.
func (s *Sink) try(ctx context.Context, settings *settings, letter *store.Letter) error {
	e, err := open(*letter)
	if err != nil {
		letter.Error = err.Error()
		return err
	}
	log := s.opts.Log.With("sink", e.Sink, "subject", e.Alert.Letter.Subject)
	letter.Tried, e.Error = s.now(), ""
	if e.Sink == SinkMail {
		e.To = settings.recipients(e.Alert)
	}
	if c := settings.channel(e.Sink); !c.hears(e.Alert) {
		log.Warn("alert dropped: the flow file no longer sends it to this sink")
		e.Dropped, letter.Ended = true, letter.Tried
	} else if err = s.send(ctx, c, &e); err != nil {
		e.Error = settings.describe(err)
	} else {
		log.Info("alert sent")
		for _, refusal := range e.Progress.Refused {
			log.Error("an alert's recipient was refused", "error", refusal.Cause)
		}
		e.Sent = s.now()
		letter.Ended = e.Sent
	}
	letter.Error, letter.Body = e.Error, encode(e)
	return err
}

func (s *Sink) send(ctx context.Context, c channel, e *Envelope) error {
	if e.Tries++; s.opts.Send == nil {
		return c.send(ctx, e, s.now())
	}
	s.drill.Lock()
	defer s.drill.Unlock()
	return s.opts.Send(*e)
}

// stuckKind is the condition of a sink that keeps failing. Only the other sinks hear of it.
func stuckKind(sink string) string { return "outbox:" + sink }

func (b *board) watchOutbox(ctx context.Context) error {
	queues, err := b.store.LetterQueues(ctx)
	if err != nil {
		return err
	}
	for _, sink := range []string{SinkMail, SinkWebhook, SinkSystemLog} {
		kind := stuckKind(sink)
		i := slices.IndexFunc(queues, func(q store.LetterQueue) bool { return q.Sink == sink })
		switch {
		case i < 0:
			b.clear("", kind, b.now, "")
		case b.condition("", kind) == nil && queues[i].Error != "" && queues[i].Tried.Sub(queues[i].Oldest) >= stuckAfter:
			b.raise(flow.Notice{At: b.now, Kind: kind, Failure: flow.Failure{Cause: queues[i].Error}}, config.SeverityWarning).Opened = queues[i].Oldest
		}
	}
	return nil
}

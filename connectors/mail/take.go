package mail

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-flow/waybill/flow"
)

// wholeName is that of the copy which is kept of a mail that is deleted.
const wholeName = "mail.eml"

// A download is a mail whose wanted attachments are staged.
type download struct {
	mail
	contents
	files  []flow.File
	staged []flow.Staged
	// whole is the mail itself, if it is to be deleted. Its text, or what passes for a logo, may yet be needed.
	whole *flow.File
}

func (d *download) discard() {
	for _, payload := range d.staged {
		payload.Discard()
	}
}

// stageWhole returns a reader of what it has staged.
func (p *pass) stageWhole(ctx context.Context, d *download, body io.Reader) (io.ReadCloser, error) {
	if p.After != afterDelete {
		return io.NopCloser(body), nil
	}
	payload, err := p.in.Stage(ctx, body)
	if err != nil {
		return nil, err
	}
	d.whole, d.staged = &flow.File{Name: wholeName, Payload: payload}, append(d.staged, payload)
	return payload.Open()
}

// take makes jobs of those of the mails that are wanted.
func (p *pass) take(ctx context.Context, mails []mail) error {
	wanted, err := p.choose(ctx, mails)
	if err != nil {
		return err
	}
	// Jobs are committed while further mails come, and share their syncs.
	var commits errgroup.Group
	if p.env.InOrder {
		commits.SetLimit(1)
	}
	results := new(outcomes)
	missed, err := p.session.fetch(wanted, wholeSection, func(m mail, body *literal) error {
		d, err := p.download(ctx, m, body)
		var commit commit
		if err == nil {
			commit, err = p.decide(ctx, d)
		}
		if err != nil {
			d.discard()
			return err
		}
		commits.Go(func() error {
			defer d.discard()
			return results.add(func() (*memory, error) { return commit(ctx) })
		})
		return nil
	})
	commitErr := commits.Wait()
	for _, m := range results.memories {
		p.memories.list(m)
	}
	if commitErr != nil {
		return commitErr
	}
	return p.afterFetch(missed, err)
}

// outcomes gathers what the commits of a batch have stored.
type outcomes struct {
	mu       sync.Mutex
	memories []*memory
	err      error
}

// add runs a commit, unless an earlier one has failed: its mail must not be overtaken.
func (o *outcomes) add(commit func() (*memory, error)) error {
	o.mu.Lock()
	err := o.err
	o.mu.Unlock()
	if err != nil {
		return err
	}
	m, err := commit()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.err = cmp.Or(o.err, err)
	if m != nil && err == nil {
		o.memories = append(o.memories, m)
	}
	return err
}

// choose goes by the envelopes, so that other people's mail is never downloaded.
func (p *pass) choose(ctx context.Context, mails []mail) (wanted []mail, err error) {
	mails, missed, err := p.session.fetchEnvelopes(mails)
	if err := p.afterFetch(missed, err); err != nil {
		return nil, err
	}
	for _, m := range mails {
		if !p.filter.wantsMail(m.envelope) {
			p.passed[m.position] = m.String()
		} else if f := p.rivals.contest(ctx, p.receiver, m); f != nil {
			p.untaken = cmp.Or(p.untaken, f)
		} else {
			wanted = append(wanted, m)
		}
	}
	return wanted, nil
}

// download returns what there is to discard even if it fails.
func (p *pass) download(ctx context.Context, m mail, body *literal) (*download, error) {
	d := &download{mail: m}
	stage := func(f flow.File) error {
		payload, err := p.in.Stage(ctx, f.Body)
		if err != nil {
			return err
		}
		f.Body, f.Payload = nil, payload
		d.files, d.staged = append(d.files, f), append(d.staged, payload)
		return nil
	}
	content, err := p.stageWhole(ctx, d, body)
	if err != nil {
		return d, err
	}
	defer content.Close()
	d.contents, err = p.readMail(m, content, stage)
	if err != nil {
		return d, err
	}
	if err := body.finish(); err != nil || !p.session.needsBinary(d.contents) {
		return d, err
	}
	d.files = nil
	d.contents, err = p.readBinary(ctx, m, stage)
	return d, err
}

// A commit stores what is to become of a mail, and returns the memory of it if there is one.
type commit func(context.Context) (*memory, error)

func (p *pass) decide(ctx context.Context, d *download) (commit, error) {
	same, twin := p.memories.recognize(d.mail, d.fingerprint, p.After)
	if same != nil {
		same.At, same.Missed = d.position, time.Time{}
		return func(ctx context.Context) (*memory, error) { return same, p.memories.save(ctx, same) }, nil
	}
	original, sure := p.memories.rewrittenFrom(d, p.After)
	if sure {
		return p.adopt(d, original), nil
	}
	theirs, err := p.handedOver(ctx, d)
	if err != nil {
		return nil, err
	}
	if theirs != nil && d.refusal(d.mail) == nil && theirs.Haul.covers(d) {
		return p.adopt(d, theirs), nil
	}
	gone, err := p.takenByGone(ctx, d)
	if err != nil {
		return nil, err
	}
	return p.decideOnNew(d, cmp.Or(twin, original, theirs, gone)), nil
}

// decideOnNew is for a mail that is not known to have been taken. twin is one of which it may be a copy, or nil.
func (p *pass) decideOnNew(d *download, twin *memory) commit {
	if d.isPlain() && !p.filter.listsSenders() {
		p.passed[d.position] = d.String()
		return func(context.Context) (*memory, error) { return nil, nil }
	}
	if refusal := cmp.Or(d.refusal(d.mail), p.goesRound(d)); refusal != nil {
		return func(ctx context.Context) (*memory, error) { return p.refuse(ctx, d, refusal) }
	}
	var hold *flow.Failure
	if twin != nil {
		hold = holdAsCopy(d.mail, "that of job "+twin.Job)
	} else if d.messageID != "" && p.accepting[d.fingerprint] {
		hold = holdAsCopy(d.mail, "another that was taken with it")
	}
	p.accepting[d.fingerprint] = true
	return func(ctx context.Context) (*memory, error) { return p.accept(ctx, d, hold) }
}

// goesRound refuses a mail that comes back once more, as when a rule of the server or another Waybill returns it.
// A held job would not do, since its mail is cleared away too.
func (p *pass) goesRound(d *download) *flow.Failure {
	cleared := 0
	for _, m := range p.memories.missing[d.fingerprint] {
		if m.Cleared && m.mayBe(d.mail) {
			cleared++
		}
	}
	if cleared < 2 {
		return nil
	}
	return flow.Fail(flow.Denied, "the mail %s is back in %s, although it was taken and cleared away %d times", d.mail, p.Mailbox, cleared).
		WithHint("It stays in the mailbox. Stop whatever puts it back, and cancel this job. A retry delivers it again.").MayRepeat()
}

func holdAsCopy(m mail, original string) *flow.Failure {
	return flow.Fail(flow.Rejected, "the mail %s has the same Message-ID, sender and date as %s, and no other attachments", m, original).
		WithHint("Cancel this job if it is the same mail. A retry delivers it again.").MayRepeat()
}

func (p *pass) accept(ctx context.Context, d *download, hold *flow.Failure) (*memory, error) {
	for _, f := range d.files {
		d.noteLeftOut(f)
	}
	arrival := flow.Arrival{Files: d.files, Key: keyOf(d.position, d.fingerprint), Lasting: true, Ref: d.messageID, Hold: hold}
	arrival.Proof.Signed = d.whole
	taken := note{At: d.position, Haul: d.haul()}
	arrival.Answer = taken.encode()
	accepted, err := p.in.Accept(ctx, arrival)
	if err != nil {
		return nil, err
	}
	if len(d.unwanted) > 0 || d.Logos > 0 {
		p.env.Log.Info("left out part of a mail", "job", accepted.Job, "files", d.leftOut().String(), "logos", d.Logos)
	}
	if f := d.sealed(d.mail); f != nil && !accepted.Duplicate {
		p.env.Trouble.Report(troubleSealed.Name, d.String(), f)
	}
	return &memory{Known: accepted.Known, fingerprint: d.fingerprint, note: taken}, nil
}

// refuse makes a failed job of a mail, and leaves the mail where people can read it and Fetch can find it.
func (p *pass) refuse(ctx context.Context, d *download, why *flow.Failure) (*memory, error) {
	key := keyOf(d.position, d.fingerprint)
	err := p.in.Defer(ctx, key, "mail from "+cmp.Or(d.from, "nobody"), why)
	return &memory{Known: flow.Known{Key: key, Deferred: true}, fingerprint: d.fingerprint, note: note{At: d.position}}, err
}

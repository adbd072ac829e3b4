package store_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// The model's flow. A file goes whole to the target, or in keyed items through the splitter. What the
// target has taken goes on to the archive.
const (
	source   flow.Address = "f/in"
	splitter flow.Address = "f/split"
	target   flow.Address = "f/out"
	archive  flow.Address = "f/archive"

	maxAttempts = 2
	retryDelay  = time.Minute
)

var nextOf = map[flow.Address][]flow.Address{splitter: {target}, target: {archive}}

// A model is what a store should hold, kept in memory. It shares one thing with the store,
// rules.JudgeItem, to which each brings its own facts.
type model struct {
	now      time.Time
	jobs     []*modelJob
	accepted int
	// arrivals has the job of each key of the source, and latest the last version of each item's key.
	arrivals map[string]*modelJob
	latest   map[string]*version
	// published are the outputs that wait for Release.
	published []publication
}

type modelJob struct {
	id, key string
	number  int
	lasting bool
	to      []flow.Address
	rows    []row
	steps   []*modelStep
	// original and edit link the two jobs of an edited file.
	original, edit *modelJob
	// unreleased counts its published outputs.
	unreleased int
	purged     bool
}

type row struct{ key, data string }

type modelItem struct {
	row
	job *modelJob
}

type version struct {
	item     *modelItem
	lastCame *modelJob
	doubtful bool
}

type modelStep struct {
	id        string
	job       *modelJob
	item      *modelItem
	connector flow.Address
	data      string

	state record.StepState
	// ending is the state that it takes unless its running attempt succeeds.
	ending          record.StepState
	due             time.Time
	tries, failures int
	checkpoint      string
	// outdated and unknown are as in record.Step, and held as in flow.Failure.
	outdated, unknown, held bool
}

type publication struct {
	from *modelStep
	rows []row
}

func (m *model) steps(keep func(*modelStep) bool) (steps []*modelStep) {
	for _, j := range m.jobs {
		for _, s := range j.steps {
			if keep(s) {
				steps = append(steps, s)
			}
		}
	}
	return steps
}

func (m *model) isDue(s *modelStep) bool {
	return s.state == record.Queued || s.state == record.Retrying && !s.due.After(m.now)
}

func (s *modelStep) isOpen() bool { return s.state.Unfinished() || s.state == record.Failed }

func (s *modelStep) isUndelivered() bool { return !s.state.Unfinished() && s.state != record.Succeeded }

func (s *modelStep) splits() bool { return s.connector == splitter && s.item == nil }

// end leaves a step that is being sent to its attempt.
func (s *modelStep) end(state record.StepState) {
	if s.state == record.Sending {
		s.ending = state
	} else {
		s.state = state
	}
}

// endAttempt puts the step in that state, unless it was canceled or superseded meanwhile.
func (s *modelStep) endAttempt(state record.StepState) {
	s.state, s.ending = cmp.Or(s.ending, state), ""
	s.tries++
}

func (s *modelStep) supersede() {
	if s.isOpen() {
		s.outdated = s.state == record.Sending
		s.end(record.Superseded)
	}
}

func (s *modelStep) follow(connector flow.Address, item *modelItem, data string) *modelStep {
	next := &modelStep{job: s.job, item: item, connector: connector, data: data, state: record.Queued}
	s.job.steps = append(s.job.steps, next)
	if s.outdated {
		next.supersede()
	}
	return next
}

// accept returns the job that has the key, which is j unless that is a duplicate.
func (m *model) accept(j *modelJob, data string) *modelJob {
	if known := m.arrivals[j.key]; known != nil {
		return known
	}
	if j.key != "" {
		m.arrivals[j.key] = j
	}
	m.accepted++
	j.number = m.accepted
	m.jobs = append(m.jobs, j)
	for _, connector := range j.to {
		j.steps = append(j.steps, &modelStep{job: j, connector: connector, data: data, state: record.Queued})
	}
	if j.original != nil {
		j.original.edit = j
		for _, s := range j.original.steps {
			if !s.outdated {
				s.supersede()
			}
		}
	}
	return j
}

func (s *modelStep) succeed() {
	s.ending, s.held = "", false
	s.endAttempt(record.Succeeded)
}

func (s *modelStep) deliver() {
	s.succeed()
	for _, connector := range nextOf[s.connector] {
		s.follow(connector, s.item, s.data)
	}
}

// split ends a splitter's attempt. Few outputs become steps at once, unless something must come first.
func (m *model) split(s *modelStep, outputs int, staged bool) {
	s.succeed()
	p := publication{from: s, rows: s.job.rows}
	if staged || s.job.original != nil && outputs > 0 || len(m.published) > 0 {
		m.published = append(m.published, p)
		s.job.unreleased = outputs
		return
	}
	m.makeItems(p)
}

func (m *model) fail(s *modelStep, class flow.Class) {
	if s.ending == "" {
		s.held = false
		s.failures++
	}
	if class == flow.Temporary && s.failures < maxAttempts {
		s.endAttempt(record.Retrying)
		s.due = m.now.Add(retryDelay)
	} else {
		s.endAttempt(record.Failed)
	}
}

func (m *model) crash() {
	for _, s := range m.steps(func(s *modelStep) bool { return s.state == record.Sending }) {
		s.unknown = s.unknown || s.checkpoint != ""
		s.endAttempt(record.Queued)
	}
}

func (m *model) retry(s *modelStep) {
	if s.state == record.Succeeded || s.state == record.Superseded {
		return
	}
	if s.item != nil && s.isUndelivered() {
		m.rememberReleased(s)
		if latest := m.latest[s.item.key]; latest != nil && latest.item != s.item {
			latest.doubtful = true
		}
	}
	s.outdated, s.ending, s.failures = false, "", 0
	if s.state != record.Sending {
		s.state = record.Queued
	}
}

// rememberReleased makes a held item of an edit the latest version, unless a later file has had its key.
func (m *model) rememberReleased(s *modelStep) {
	j, latest := s.job, m.latest[s.item.key]
	if j.original == nil || s.connector != splitter {
		return
	}
	if latest == nil || latest.lastCame.number <= j.number && latest.lastCame.file().number <= j.original.number {
		m.latest[s.item.key] = &version{item: s.item, lastCame: j}
	}
}

// file returns the job in which the file first came, as far as the store still knows.
func (j *modelJob) file() *modelJob {
	if j.original != nil && !j.purged {
		return j.original
	}
	return j
}

func (s *modelStep) cancel() {
	if s.isOpen() {
		s.end(record.Canceled)
	}
}

func (m *model) release() {
	slices.SortFunc(m.published, func(a, b publication) int { return a.from.job.number - b.from.job.number })
	for _, p := range m.published {
		p.from.job.unreleased = 0
		m.makeItems(p)
	}
	m.published = nil
}

func (m *model) makeItems(p publication) {
	lacked := p.from.job.lacksThoughSent()
	for _, r := range p.rows {
		item := &modelItem{row: r, job: p.from.job}
		if p.from.outdated {
			p.from.follow(target, item, r.data)
		} else {
			m.makeItem(p.from, item, lacked)
		}
	}
}

// lacksThoughSent returns the items of an edit's original that went out, and that the edit does not have.
func (j *modelJob) lacksThoughSent() (lacked []*modelItem) {
	if j.original == nil {
		return nil
	}
	for _, s := range j.original.steps {
		if s.item != nil && s.wentOut() && !slices.Contains(j.rows, s.item.row) {
			lacked = append(lacked, s.item)
		}
	}
	return lacked
}

func (s *modelStep) wentOut() bool {
	return s.connector != splitter && (s.state == record.Succeeded || s.state == record.Sending || s.unknown)
}

func (m *model) makeItem(from *modelStep, item *modelItem, lacked []*modelItem) {
	j := item.job
	latest, unedited := m.latest[item.key], item.beforeEdit()
	switch verdict := rules.JudgeItem(item.history(latest, unedited, lacked)); verdict {
	case rules.ItemIsOutdated:
	case rules.ItemIsOvertaken, rules.ItemMayRepeat:
		from.hold(item)
	case rules.ItemIsUnedited:
		m.resume(unedited, verdict)
		if latest == nil || latest.item == unedited {
			m.latest[item.key] = &version{item: unedited, lastCame: j}
		}
	case rules.ItemIsRepeat:
		m.resume(latest.item, verdict)
		m.latest[item.key] = &version{item: latest.item, lastCame: j}
	default:
		for _, s := range m.steps(func(s *modelStep) bool { return latest != nil && s.item == latest.item }) {
			s.supersede()
		}
		m.latest[item.key] = &version{item: item, lastCame: j}
		if verdict == rules.ItemIsDoubtful {
			from.hold(item)
		} else {
			from.follow(target, item, item.data)
		}
	}
}

func (s *modelStep) hold(item *modelItem) {
	held := s.follow(splitter, item, item.data)
	held.state, held.held = record.Failed, true
}

// beforeEdit returns the equal item in the original of an edited file, or nil.
func (item *modelItem) beforeEdit() *modelItem {
	if item.job.original == nil {
		return nil
	}
	for _, s := range item.job.original.steps {
		if s.item != nil && s.item.row == item.row {
			return s.item
		}
	}
	return nil
}

func (item *modelItem) history(latest *version, unedited *modelItem, lacked []*modelItem) rules.ItemHistory {
	h := rules.ItemHistory{SkipUnchanged: true, InEditedFile: unedited != nil, MayRepeat: len(lacked) > 0}
	if latest == nil {
		return h
	}
	original, itsJob := item.job.original, latest.item.job
	h.Latest = &rules.ItemVersion{
		SameBytes: latest.item.data == item.data,
		SameFile:  itsJob == original,
		Newer:     latest.lastCame.number > item.job.number,
		LaterFile: original != nil && itsJob.file().number > original.number,
		Replaces:  unedited != nil && itsJob.number > unedited.job.number,
		Unsent:    itsJob == original && !slices.Contains(lacked, latest.item),
		Doubtful:  latest.doubtful,
	}
	return h
}

// resume takes up what was not delivered of an item that has come again.
func (m *model) resume(item *modelItem, verdict rules.ItemVerdict) {
	for _, s := range m.steps(func(s *modelStep) bool { return s.item == item && s.state != record.Succeeded }) {
		s.outdated = false
		if s.ending == record.Superseded {
			s.ending = ""
		}
		switch {
		case !s.isUndelivered():
		case s.state == record.Canceled && (verdict == rules.ItemIsUnedited || s.held || s.unknown):
		case s.held:
			s.state = record.Failed
		default:
			s.state, s.failures = record.Queued, 0
		}
	}
}

// isDone is true of a job that does not exist.
func (j *modelJob) isDone() bool {
	return j == nil || j.unreleased == 0 && !slices.ContainsFunc(j.steps, (*modelStep).isOpen)
}

func (m *model) purge() (removed []*modelJob) {
	for _, j := range m.jobs {
		if !j.isDone() || !j.original.isDone() || !j.edit.isDone() {
			continue
		}
		j.purged = true
		removed = append(removed, j)
		if !j.lasting {
			delete(m.arrivals, j.key)
		}
		for _, s := range j.steps {
			if s.item == nil || !s.isUndelivered() {
				continue
			}
			if latest := m.latest[s.item.key]; latest != nil && latest.item == s.item {
				latest.doubtful = true
			}
		}
	}
	m.jobs = slices.DeleteFunc(m.jobs, func(j *modelJob) bool { return j.purged })
	return removed
}

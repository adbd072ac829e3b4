package console

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
	"github.com/waybill-flow/waybill/flow/store"
)

// Only the latest of a long history are shown: more of them on a step's own page.
const (
	attemptsShown = 10
	eventsShown   = 100
	historyOfStep = 1000
)

type jobView struct {
	record.Job
	Origin   flow.Address
	Original bool
	Arrival  record.Event
	// Total counts all its steps. Progress has only the ends of blue paths, so that a red step that
	// succeeds does not look like a delivery.
	Total    int
	Progress []share
	// Tabs choose the state whose steps are shown, if they do not all fit on a page.
	Tabs   []tab
	Shown  string
	Single bool

	Steps               []stepView
	Story               jobHistory
	CanRetry, CanCancel bool
	// OnlyWaits says that a retry of the job would send nothing.
	OnlyWaits bool
	// FailedBatch is the first batch that holds up a step in view.
	FailedBatch *record.Membership
}

// A share is a part of the progress bar, in percent.
type share struct {
	State    record.StepState
	Count    int
	X, Width float64
}

type stepView struct {
	record.Step
	// Held is the state of its connector, if that keeps it waiting.
	Held string
	// Tried counts its attempts, and Earlier those that are left out.
	Tried, Earlier                 int
	CanRetry, CanCancel, CanReplay bool
	CanConfirm                     bool
	// IsRepeat says that it has thrown as one.
	IsRepeat bool
}

// OnlyWaits says that the step's retry would send nothing.
func (s stepView) OnlyWaits() bool { return s.Failure != nil && s.Failure.Next.OnlyWaits }

// job shows a job, or for the ID of a step that step in its job.
func (c *console) job(v *visit) (*page, error) {
	view, err := c.readJob(v)
	if errors.Is(err, flow.ErrNotFound) {
		return nil, notFound("There is no job or step with this ID. Finished jobs are removed after %s.", flow.FormatDuration(c.Engine.Config().RecordRetention))
	} else if err != nil {
		return nil, err
	}
	view.Origin, view.Total = flow.At(view.Flow, view.Source), view.Counts.Total()
	connectors, err := c.Engine.Status(v.Context())
	if err != nil {
		return nil, err
	}
	view.fillProgressBar()
	c.describeSteps(view, connectors)
	view.Story, err = c.jobHistory(v.Context(), view)
	return &page{template: "job", Title: display.Name(view.Name), Section: "jobs", Body: view}, err
}

func (c *console) readJob(v *visit) (*jobView, error) {
	ctx, id, st := v.Context(), v.PathValue("id"), c.Engine.Store()
	summary, err := st.Summary(ctx, id)
	if err != nil {
		return nil, err
	}
	original, err := st.Original(ctx, id)
	if err != nil {
		return nil, err
	}
	view := &jobView{Job: summary, Original: original.Payload != nil && !summary.PayloadsRemoved, Single: !strings.EqualFold(id, summary.ID)}
	if view.Single {
		one, err := api.GetStep.Do(ctx, c.Service, api.StepQuery{ID: id})
		view.Job.Steps, view.NextAttempt = []record.Step{one.Step}, one.Step.Due
		return view, err
	}

	first, err := api.GetJob.Do(ctx, c.Service, api.JobQuery{ID: id, Paging: api.Paging{Limit: 1}})
	if err != nil {
		return nil, err
	} else if at := slices.IndexFunc(first.Events, func(e record.Event) bool { return e.Step == "" }); at >= 0 {
		view.Arrival = first.Events[at]
	}
	query := api.JobQuery{ID: id, Status: v.Form.Get("status"), After: v.Form.Get("after"), Paging: api.Paging{Limit: pageLength}}
	if summary.Counts.Total() > pageLength || query.Status != "" {
		for _, state := range api.ByUrgency {
			if query.Status == "" && summary.Counts.Of(state) > 0 {
				query.Status = string(state)
			}
			if current := query.Status == string(state); current || summary.Counts.Of(state) > 0 {
				view.Tabs = append(view.Tabs, tab{badgeOf(string(state)).Label, link("/jobs/"+summary.ID, "status", string(state)), summary.Counts.Of(state), current})
			}
		}
	}
	view.Shown = query.Status
	view.Job, err = api.GetJob.Do(ctx, c.Service, query)
	return view, err
}

func (j *jobView) fillProgressBar() {
	// A lone failure among a million still shows.
	weight := func(state record.StepState) float64 {
		if n := j.Outcomes.Of(state); n > 0 {
			return max(float64(n), float64(j.Outcomes.Total())/100)
		}
		return 0
	}
	var x, sum float64
	for _, state := range record.StepStates() {
		sum += weight(state)
	}
	for _, state := range []record.StepState{record.Succeeded, record.Superseded, record.Canceled, record.Failed, record.Retrying, record.AwaitingAck, record.Sending, record.Queued, record.Batched} {
		if n := j.Outcomes.Of(state); n > 0 {
			j.Progress = append(j.Progress, share{state, n, x, 100 * weight(state) / sum})
			x += 100 * weight(state) / sum
		}
	}
}

func (c *console) describeSteps(j *jobView, connectors []engine.ConnectorStatus) {
	held := map[flow.Address]string{}
	for _, status := range connectors {
		if row := (connectorRow{ConnectorStatus: status}); row.holds() {
			held[status.Connector] = strings.ToLower(badgeOf(row.State()).Label)
		}
	}
	limit, retriable, cancelable, waits := attemptsShown, retriable(j.Counts), cancelable(j.Counts), 0
	if j.Single {
		limit = historyOfStep
	}
	for _, step := range j.Job.Steps {
		s := stepView{Step: step, Tried: len(step.Attempts)}
		if step.State.Waiting() {
			s.Held = held[step.Address()]
		}
		s.CanRetry, s.CanCancel, s.CanReplay = c.Engine.Can(&step)
		if step.State == record.Queued || step.State == record.Sending {
			s.CanRetry = false // it would bring nothing forward
		} else if step.State == record.AwaitingAck && step.Wait != nil {
			s.CanRetry = false // it would send nothing, and only put off the alarm
			retriable--
		} else if step.State == record.Failed && !s.CanRetry {
			retriable--
		}
		if s.CanRetry && s.OnlyWaits() {
			waits++
		}
		if step.State == record.Batched && !s.CanCancel {
			cancelable--
		}
		if step.State == record.Batched && step.Batch.Status == record.StatusFailed {
			j.FailedBatch = cmp.Or(j.FailedBatch, step.Batch)
		}
		// Confirm is offered only where the partner may have the file. Beside a plain failure it would invite a wrong click.
		s.CanConfirm = (rules.MayHaveArrived(&step) || step.Wait != nil || rules.KindOf(step.Via).Work == rules.Release) && c.Engine.CanConfirm(&step)
		s.IsRepeat = step.State == record.Failed && step.Repeats != ""
		s.CanReplay = s.CanReplay && !s.CanRetry
		if j.PayloadsRemoved {
			s.Payload, s.CanRetry, s.CanConfirm, s.CanReplay = 0, false, false, false
		}
		s.Attempts, s.Earlier = latest(step.Attempts, limit)
		j.Steps = append(j.Steps, s)
	}
	j.CanRetry, j.CanCancel = retriable > 0 && !j.Single, cancelable > 0 && !j.Single
	j.OnlyWaits = waits == retriable
}

func latest[T any](all []T, limit int) (kept []T, dropped int) {
	dropped = max(len(all)-limit, 0)
	return all[dropped:], dropped
}

func (c *console) download(v *visit) (*page, error) {
	file, err := api.GetFile.Do(v.Context(), c.Service, api.FileQuery{ID: v.PathValue("id"), Kind: api.FileKind(v.PathValue("kind"))})
	if err == nil {
		c.Log.Info("a file was downloaded from the console", "user", v.User, "job", store.JobOf(v.PathValue("id")), "name", file.Name)
		file.Serve(v.w)
	}
	return nil, err
}

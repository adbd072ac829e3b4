package store

import (
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// maxThrows is the most throws that a report or a flow.SourceJob lists.
const maxThrows = 100

// redContent is what goes down the red path of a step: its file with its error, or a report if it has no file.
func (b *batch) redContent(s *stepRow) record.Content {
	b.store.label(s)
	if s.Payload == 0 {
		return b.keepReport(s.job, rules.StepReport(&s.Step))
	}
	throw := s.Throw()
	if delivery := b.lastDelivery(s); delivery != nil {
		throw.DeliveredTo = b.store.Names().Address(delivery.address)
	}
	c := s.Content
	c.Error = &throw
	return c
}

func (b *batch) keepReport(j *jobRow, report rules.Report) record.Content {
	c := report.Content
	c.Payload = b.keepBlob(j, inlineBlob([]byte(report.Text)))
	return c
}

// failedOfJob goes by way of the tallies, so that it reads only the failed steps of a big job.
const failedOfJob = `WHERE connector IN (SELECT connector FROM tallies) AND state = 'failed' AND state <> 'succeeded'
	AND id BETWEEN $1 AND $2 ORDER BY +id LIMIT $3`

// reportFailedJobs notes the jobs that turned or stopped being failed, and tells their on_job_failed.
func (b *batch) reportFailedJobs() {
	for _, j := range b.touchedJobs {
		if j.OnFailed != "" && j.Counts.Status() == record.StatusFailed {
			b.reportFailed(j)
		}
		failed := j.Counts.Status() == record.StatusFailed
		changedWhileFailed := failed && j.Updated.Equal(b.now)
		endedAfterRetries := j.Counts.Unfinished() == 0 && j.Retries > 0
		// Another job of its file may have failed while this one was running.
		editEnded := (j.FirstVersion != 0 || len(j.Edits) > 0) && j.Counts.Unfinished() == 0 && j.Updated.Equal(b.now)
		if failed != j.wasFailed || changedWhileFailed || endedAfterRetries || editEnded {
			j.wasFailed = failed
			for _, key := range b.allVersions(j) {
				if member := b.job(key); member != nil {
					b.news.FailedJobsChanged = append(b.news.FailedJobsChanged, JobChange{j.Source, member.id()})
				}
			}
		}
	}
}

func (b *batch) reportFailed(j *jobRow) {
	b.putCounters()
	failed := b.findSteps(failedOfJob, j.key, j.key+MaxSteps, maxThrows)
	if len(failed) == 0 {
		return
	}
	steps := make([]*record.Step, len(failed))
	for i, s := range failed {
		b.store.label(s)
		steps[i] = &s.Step
	}
	report := rules.JobReport(j.Original.Name, j.Outcomes, steps, j.Counts.Failed-len(steps))
	teller := b.newStep(j, nil, j.OnFailed, record.ViaJobFailed, b.keepReport(j, report))
	for _, s := range failed[1:] {
		teller.AlsoReports = append(teller.AlsoReports, s.ID)
	}
	j.OnFailed = ""
}

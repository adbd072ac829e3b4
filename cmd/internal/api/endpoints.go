package api

import "github.com/waybill-flow/waybill/flow/engine"

// The endpoints.
var (
	GetEngine        = declare("getEngine", "GET /engine", "Says which build runs, and since when.", getEngine)
	GetStatus        = declare("getStatus", "GET /status", "Returns each connector's counts and state, and the alert outbox.", getStatus)
	ListJobs         = declare("listJobs", "GET /jobs", "Lists jobs, newest first, without their steps.", listJobs)
	ListDeliveries   = declare("listDeliveries", "GET /deliveries", "Lists the steps at targets, newest first. Since and until bound their ends.", listDeliveries)
	GetDeliveriesCSV = declare("getDeliveriesCSV", "GET /deliveries.csv", "Streams all the deliveries that match as CSV.", getDeliveriesCSV)
	GetReport        = declare("getReport", "GET /report", "Sums up a period for each connector.", getReport)
	GetReportCSV     = declare("getReportCSV", "GET /report.csv", "Returns that report as CSV.", getReportCSV)
	Submit           = declare("submit", "POST /jobs", "Puts the body in as a file, and answers once its job is on disk.", submit)
	GetJob           = declare("getJob", "GET /jobs/{id}", "Returns a job with one page of its steps, and their attempts and events.", getJob)
	GetStep          = declare("getStep", "GET /steps/{id}", "Returns a step with its attempts and events.", getStep)
	ListFiles        = declare("listFiles", "GET /jobs/{id}/files", "Lists the payloads and receipts of a job or a step.", listFiles)
	GetFile          = declare("getFile", "GET /jobs/{id}/files/{kind}", "Downloads a job's original, or a step's payload or receipt.", getFile)
	Retry            = declare("retry", "POST /retry", "Starts a new cycle for the selected steps.", onSteps((*engine.Engine).Retry))
	Confirm          = declare("confirm", "POST /confirm", "Records that the partner has the files of the selected steps, which succeed.", onSteps((*engine.Engine).Confirm))
	Cancel           = declare("cancel", "POST /cancel", "Ends the selected steps on purpose, and dismisses failures.", onSteps((*engine.Engine).Cancel))
	Replay           = declare("replay", "POST /replay", "Sends finished steps again under new operation IDs.", onSteps((*engine.Engine).Replay))
	GetOrder         = declare("getOrder", "GET /orders/{id}", "Returns an order with one page of its steps.", getOrder)
	Pause            = declare("pause", "POST /pause", "Holds a connector, across restarts.", onConnector((*engine.Engine).Pause))
	Resume           = declare("resume", "POST /resume", "Ends a pause.", onConnector((*engine.Engine).Resume))
	Poll             = declare("poll", "POST /poll", "Has a source make a pass now, whatever its schedule.", poll)
	ListCounters     = declare("listCounters", "GET /counters", "Lists the counters of sequence and control numbers.", listCounters)
	SetCounter       = declare("setCounter", "POST /counters", "Sets the number that a counter gives next.", setCounter)
	Reload           = declare("reload", "POST /reload", "Reads the flow file again, and puts it in force.", reload)
	ListIncidents    = declare("listIncidents", "GET /incidents", "Lists the open incidents, and then those lately resolved.", listIncidents)
	ListAlerts       = declare("listAlerts", "GET /alerts", "Lists alerts, sent or waiting, newest first.", listAlerts)
	TestAlerts       = declare("testAlerts", "POST /alerts/test", "Sends a sample through each sink.", testAlerts)
	Silence          = declare("silence", "POST /alerts/silence", "Holds back a connector's alerts for a while.", silence)
	ListActions      = declare("listActions", "GET /actions", "Lists who did what, newest first.", listActions)
	GetLog           = declare("getLog", "GET /log", "Lists this node's application log, newest first.", getLog)
	Verify           = declare("verify", "GET /verify", "Accounts for every job and payload.", verify)
	Backup           = declare("backup", "POST /backup", "Copies the embedded store into a new folder.", backup)
	Restored         = declare("restored", "POST /store/restored", "Says that the store went back, and holds all that might go twice.", restored)
	Reconciled       = declare("reconciled", "POST /store/reconciled", "Ends the state of a store that went back.", reconciled)
)

func endpoints() []endpoint {
	return []endpoint{
		GetEngine, GetStatus, ListJobs, Submit, GetJob, GetStep, ListFiles, GetFile, Retry, Confirm, Cancel, Replay, GetOrder, Pause, Resume, Poll, Reload,
		ListIncidents, ListAlerts, TestAlerts, Silence, ListActions, GetLog, Verify, Backup, Restored, Reconciled,
		ListCounters, SetCounter, ListDeliveries, GetDeliveriesCSV, GetReport, GetReportCSV,
	}
}

package alerts

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/record"
)

// engineConditions word the conditions that the engine and the sink raise. Connectors declare their own.
var engineConditions = map[string]flow.TroubleKind{
	kindPoll: {
		Subject:        "cannot look for files",
		Impact:         "{connector} cannot look for new files.",
		Standing:       "They stay at the source. Waybill keeps trying, and takes them when it can.",
		ClearedSubject: "looking for files again",
		Cleared:        "{connector} is looking for files again.",
	},
	kindExpect: {
		Subject:        "expected files have not come",
		Impact:         "Expected files have not come to {connector}.",
		Standing:       "The time for them has run out. You will hear when they come.",
		ClearedSubject: "expected files have come",
		Cleared:        "The expected files have come to {connector}.",
	},
	record.ConditionMissed: {
		Subject:        "a scheduled pass was missed",
		Impact:         "{connector} has missed a scheduled pass.",
		Standing:       "Its files stay at the source. Nothing is lost.",
		ClearedSubject: "the source has made a pass",
		Cleared:        "{connector} has made a pass, so the missed one is made up.",
	},
	record.ConditionSlow: {
		Subject:        "files are taking too long",
		Impact:         "Files are taking too long at {connector}.",
		Standing:       "They have not failed.",
		ClearedSubject: "no files are late any more",
		Cleared:        "No files are late at {connector} any more.",
	},
	record.ConditionParked: {
		Subject:        "files wait at a connector that is gone",
		Impact:         "Files are waiting at {connector}, which is no longer in the flow file.",
		Standing:       "Nothing is lost.",
		ClearedSubject: "no files are parked any more",
		Cleared:        "No files are parked at {connector} any more.",
	},
	record.ConditionUnusable: {
		Subject:        "cannot start",
		Impact:         "{connector} cannot start, and is parked. The other connectors run.",
		Standing:       "Nothing is lost: files for it wait, and a partner who sends to it must try again later.",
		ClearedSubject: "no longer parked",
		Cleared:        "{connector} is no longer parked.",
	},
	record.ConditionStranded: {
		Subject:        "uploads are stranded",
		Impact:         "Uploads were waiting for their rename at {connector}, which no longer serves them.",
		Standing:       "They are kept, but make no job.",
		ClearedSubject: "no uploads are stranded any more",
		Cleared:        "No uploads are stranded at {connector} any more.",
	},
	record.ConditionDisk: {
		Subject:        "the disk is filling",
		Impact:         "The disk of Waybill's data folder is filling.",
		Standing:       "The files that Waybill has accepted are safe.",
		ClearedSubject: "the disk has room again",
		Cleared:        "The disk of Waybill's data folder has room again.",
	},
	record.ConditionStore: {
		Subject:        "the store is failing",
		Impact:         "Waybill cannot use its store.",
		Standing:       "No file is let go of that is not safely kept. Until the store works, files wait and alerts about them are late.",
		ClearedSubject: "the store works again",
		Cleared:        "Waybill's store works again.",
	},
	record.ConditionWentBack: {
		Subject:        "the store went back",
		Impact:         "Waybill's store went back, and no longer knows all that has happened.",
		Standing:       "Files that it accepted since then may be lost. Whatever might go twice waits for you, and nothing is deleted. New files go on as usual.",
		ClearedSubject: "the store is reconciled",
		Cleared:        "An operator has reconciled the store that went back.",
	},
	record.ConditionCertificate: {
		Subject:        "a certificate is at or near its end",
		Impact:         "A certificate that {connector} depends on is at or near its end.",
		Standing:       "Once it has ended, transfers that need it can be refused, here or by the partner.",
		ClearedSubject: "the certificate is renewed",
		Cleared:        "{connector} no longer depends on the certificate that was near its end.",
	},
	record.ConditionReload: {
		Subject:        "the flow file did not load",
		Impact:         "The changed flow file did not load.",
		Standing:       "The flows run on as they were before the change. A restart would fail, or park a connector.",
		ClearedSubject: "the flow file has loaded",
		Cleared:        "The flow file has loaded.",
	},
	record.ConditionListen: {
		Subject:        "cannot serve its port",
		Impact:         "{connector} cannot serve its port.",
		Standing:       "Partners cannot send to it. Files that were accepted earlier are safe.",
		ClearedSubject: "serving its port again",
		Cleared:        "{connector} is serving its port again.",
	},
	record.ConditionStuck: {
		Subject:        "a pass is stuck",
		Impact:         "{connector} takes no files, since its last pass has not ended.",
		Standing:       "They stay at the source. Files that were accepted earlier are safe.",
		ClearedSubject: "taking files again",
		Cleared:        "The pass at {connector} has ended.",
	},
	record.ConditionDiffers: {
		Subject:        "its settings differ between nodes",
		Impact:         "The nodes have different settings for {connector}.",
		Standing:       "Each file goes by the settings of the node that happens to take it.",
		ClearedSubject: "its settings agree again",
		Cleared:        "The nodes have the same settings for {connector} again.",
	},
	record.ConditionLease: {
		Subject:        "no node polls it",
		Impact:         "{connector} is not polled, because the nodes' flow files differ.",
		Standing:       "Files that only it would take stay at the source.",
		ClearedSubject: "no longer kept from its folder",
		Cleared:        "{connector} is no longer kept from its folder.",
	},
	record.ConditionTend: {
		Subject:        "cannot keep its error folder",
		Impact:         "{connector} cannot keep its error folder up to date.",
		Standing:       "Failed files are still kept in Waybill's store.",
		ClearedSubject: "the error folder is in order again",
		Cleared:        "The error folder of {connector} is in order again.",
	},
}

// slowItems is record.ConditionSlow for parts of files.
var slowItems = flow.TroubleKind{
	Subject:        "items are taking too long",
	Impact:         "Items are taking too long at {connector}.",
	Standing:       "They have not failed.",
	ClearedSubject: "no items are late any more",
	Cleared:        "No items are late at {connector} any more.",
}

// expectedSoon words the warning that comes before kindExpect's time has run out.
var expectedSoon = flow.TroubleKind{
	Subject:  "expected files have not come yet",
	Impact:   "Expected files have not come to {connector} yet.",
	Standing: "There is still time. Another alert follows if it runs out.",
}

// adoptWording takes the words in which the incident's connector declares its kind, if it does.
func (i *incident) adoptWording(cfg *config.Config) {
	node := cfg.Node(i.Connector)
	if node == nil {
		return
	}
	kinds := node.Type.Troubles
	if n := slices.IndexFunc(kinds, func(k flow.TroubleKind) bool { return k.Name == i.Kind }); n >= 0 {
		i.Declared = kinds[n]
	}
}

// wording returns the words for a condition. Those that nobody declared are made from its kind's name.
func (i *incident) wording() flow.TroubleKind {
	if i.Kind == stuckKind(SinkReports) {
		return flow.TroubleKind{
			Subject:        "reports are not getting out",
			Impact:         "Scheduled reports cannot be mailed.",
			Standing:       "They are kept, and tried again every 30 seconds.",
			ClearedSubject: "reports are getting out again",
		}
	}
	if sink, stuck := strings.CutPrefix(i.Kind, stuckKind("")); stuck {
		return flow.TroubleKind{
			Subject:        "alerts are not getting out by " + sink,
			Impact:         "Alerts are not getting out by " + sink + ".",
			Standing:       "They are kept, and tried again every 30 seconds.",
			ClearedSubject: "alerts are getting out by " + sink + " again",
			Cleared:        "Alerts are getting out by " + sink + " again.",
		}
	}
	if i.Kind == kindExpect && i.Severity == config.SeverityWarning && i.Open() {
		return expectedSoon
	}
	if i.Kind == record.ConditionSlow && i.Items {
		return slowItems
	}
	w := cmp.Or(i.Declared, engineConditions[i.Kind])
	if !i.Ends.IsZero() {
		verb := "ends"
		if i.Ends.Before(i.Updated) {
			verb = "ended"
		}
		w.Subject = fmt.Sprintf("a certificate %s on %s", verb, i.Ends.UTC().Format(time.DateOnly))
	}
	w.Subject = cmp.Or(w.Subject, i.Kind+" trouble")
	w.Impact = cmp.Or(w.Impact, "{connector} has "+i.Kind+" trouble.")
	w.ClearedSubject = cmp.Or(w.ClearedSubject, i.Kind+" trouble is over")
	w.Cleared = cmp.Or(w.Cleared, "The "+i.Kind+" trouble at {connector} is over.")
	return w
}

// withConnector puts the incident's connector into a sentence of its wording.
func (i *incident) withConnector(sentence string) string {
	return strings.ReplaceAll(sentence, "{connector}", i.where())
}

// checkCommand is the command that shows more of a condition, or "" if none does.
func (i *incident) checkCommand() string {
	if strings.HasPrefix(i.Kind, stuckKind("")) {
		return "waybill alerts test"
	}
	switch i.Kind {
	case kindPoll:
		return "waybill check --connect"
	case kindExpect, record.ConditionStranded, record.ConditionDisk, record.ConditionStore, record.ConditionLease, record.ConditionDiffers:
		return "waybill status"
	case record.ConditionSlow, record.ConditionParked:
		return fmt.Sprintf("waybill jobs --flow %s --connector %s", i.Connector.Flow(), i.Connector.Name())
	case record.ConditionWentBack:
		return "waybill verify"
	case record.ConditionReload, record.ConditionUnusable:
		return "waybill check"
	}
	return ""
}

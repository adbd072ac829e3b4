package alerts

import (
	"fmt"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/notify"
)

// kindResend is the kind of an incident of files that were delivered, and whose resends have failed.
const kindResend = "resend"

// waitFault is set for an incident of files that were delivered, and whose waits have thrown.
func (i *incident) waitFault() flow.WaitFault {
	if i.Form != formFiles || i.Kind == kindResend {
		return ""
	}
	return flow.WaitFault(i.Kind)
}

// outcome is what befell the files of an incident, such as "not delivered".
func (i *incident) outcome() string {
	if fault := i.waitFault(); fault != "" {
		return notify.WaitOutcome(fault)
	}
	if i.Kind == kindResend {
		return notify.ResendOutcome
	}
	if i.DeliveredTo != "" {
		return notify.OutcomeAfter(i.DeliveredTo)
	}
	if i.Verb == "delivered" && i.Unknown > 0 && i.Unknown >= i.Failed {
		return "not confirmed"
	}
	return "not " + i.Verb
}

func (i *incident) waitImpact(files string) string {
	return fmt.Sprintf("%s %s %s.", files, number(i.News.Count, "was", "were"), i.outcome())
}

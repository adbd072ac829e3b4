//go:build linux

package proof

import (
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
)

// operate does what the alerts ask of an operator, and says whether there was anything to do. Like a
// person, it acts only on throws that it has been told of.
func (w *world) operate(n *node) (acted bool) {
	for _, c := range n.status().Connectors {
		if c.Failed <= w.doomedAt(c.Connector) {
			continue
		}
		name := usualName(c.Connector)
		thrown := slices.DeleteFunc(n.steps(store.Filter{Status: string(record.Failed), Connector: string(c.Connector)}), func(step record.Step) bool {
			return step.Connector != c.Connector.Name() || !needsOperator(name, step.Failure)
		})
		if len(thrown) == 0 {
			continue
		}
		w.mended[name] += len(thrown)
		if !within(patience/4, func() bool { return w.filesAlerted(c.Connector) >= w.mended[name] }) {
			w.fault("silent: %d steps at %s have needed an operator, and the alerts tell of %d", w.mended[name], name, w.filesAlerted(c.Connector))
		}
		if name == "to-s3" {
			w.awaitBucket()
		}
		steps := map[string][]string{}
		for _, step := range thrown {
			command := w.decide(name, step)
			steps[command] = append(steps[command], step.ID)
		}
		for command, ids := range steps {
			n.mustRun(append([]string{command}, ids...)...)
			w.orders[command+" at "+name] += len(ids)
		}
		acted = true
	}
	return acted
}

// needsOperator says that a throw is one that crashes and mishaps may rightly cause.
func needsOperator(connector string, f *flow.Failure) bool {
	switch {
	case strings.Contains(f.Cause, "in a row"): // ten attempts ended in a crash
		return true
	case mayBeTakenBefore(f):
		return true
	case connector == "slow-sftp": // the file has grown, after it was taken or between two tries to read it
		return f.Held || strings.Contains(f.Cause, "was replaced")
	}
	return f.Unknown && slices.Contains([]string{"to-folder", "to-sftp", "to-ftp", "to-s3", "to-kept", "quarantine"}, connector)
}

// mayBeTakenBefore says that a source could not tell whether it had removed the file, or answered its sender.
func mayBeTakenBefore(f *flow.Failure) bool {
	return f.Held && (strings.Contains(f.Cause, "may have been removed") || strings.Contains(f.Cause, "a crash may have cut off"))
}

// decide returns the command for a step that needs the operator.
func (w *world) decide(connector string, step record.Step) (command string) {
	switch {
	case mayBeTakenBefore(step.Failure):
		if step.Size > inlineLimit {
			w.large.Add(1)
		}
		return "cancel" // no partner here sends a file twice
	case connector == "slow-sftp" && step.Failure.Held:
		w.toldOfHalf(step.Name)
	case strings.Contains(step.Failure.Cause, "was replaced"):
		return "cancel" // the whole file has a job of its own
	case step.Failure.Unknown && w.hasGot(connector, step.Name):
		return "confirm"
	}
	return "retry"
}

// doomedAt counts the steps that must throw at a connector.
func (w *world) doomedAt(connector flow.Address) int {
	if count := w.doomed[string(connector)]; count != nil {
		return int(count.Load())
	}
	return 0
}

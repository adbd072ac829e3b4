package console

import (
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
)

var folderLabels = map[flow.FolderUse]string{
	flow.FolderTaken:       "Takes from",
	flow.FolderRead:        "Reads from",
	flow.FolderFilled:      "Writes to",
	flow.FolderOverwritten: "Overwrites in",
	flow.FolderOfFailures:  "Error folder",
	flow.FolderShown:       "Outbox",
}

// settingsOf says where a connector points, or by which conditions it chooses.
func settingsOf(cfg *config.Config, node *config.Node) (facts []flow.Fact) {
	if node.Lacks != nil {
		return nil // some of its values are missing
	}
	if describer, ok := node.Settings.(flow.Describer); ok {
		facts = describer.Describe()
	}
	for _, folder := range node.Traits.Folders {
		facts = append(facts, flow.Fact{Label: folderLabels[folder.Use], Text: folder.Server + folder.Path})
	}
	if len(node.Traits.Tells) > 0 {
		facts = append(facts, flow.Fact{Label: "Mails", Text: strings.Join(node.Traits.Tells, ", ")})
	}
	if node.Answers != "" {
		facts = append(facts, flow.Fact{Label: "Answers for", Text: string(node.Answers)})
	}
	for _, matcher := range node.Rule.MatchedBy {
		facts = append(facts, flow.Fact{Label: "Answered by", Text: string(matcher)})
	}
	redactor := flow.NewRedactor(cfg.Secrets)
	for i := range facts {
		facts[i].Text = redactor.Replace(facts[i].Text)
	}
	return facts
}

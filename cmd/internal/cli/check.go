package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/cmd/internal/drill"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
	"github.com/waybill-flow/waybill/flow/engine"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/notify"
)

type checkReport struct {
	OK        bool               `json:"ok"`
	Problems  config.Problems    `json:"problems"`
	Endpoints []engine.Diagnosis `json:"endpoints,omitzero"`
}

func (a *app) checkCommand() *cobra.Command {
	var connect bool
	var only store.Filter
	timeout := duration(20 * time.Second)
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Find every error in the flow file, and try its endpoints",
		Long: `Print every error and warning as file:line:column, with its mend. Warnings alone exit 0.

With --connect, also try each endpoint and the mail server stage by stage (name,
connection, TLS or host key, login, folder). Nothing is delivered or taken.
--flow and --connector try only those connectors, whatever keys the others lack.`,
		Example: `  waybill check
  waybill check --connect
  waybill check --connect --connector invoices/acme`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd, "flow", "connector"); err != nil {
				return err
			}
			if narrowed(only) && !connect {
				return usagef("--flow and --connector choose what --connect tries; add --connect")
			}
			cfg, problems := a.loadToCheck(only)
			if cfg != nil && !slices.ContainsFunc(cfg.Nodes, func(n *config.Node) bool { return only.Names(n.Address) }) {
				return a.noConnectorFits(only)
			}
			if cfg != nil {
				_, inDrills := drill.Load(cfg)
				problems = append(problems, inDrills...)
				if inDrills.Err() != nil {
					cfg = nil
				}
			}
			r := checkReport{Problems: append(config.Problems{}, problems...)}
			if cfg != nil && connect {
				r.Endpoints = diagnose(cmd.Context(), cfg, only, time.Duration(timeout))
			}
			r.OK = cfg != nil && r.unreachable() == 0
			a.report(r, func() { a.printCheck(cfg, r) })
			if cfg == nil {
				return exitUsage
			} else if !r.OK {
				return exitFailed
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&connect, "connect", false, "also try each endpoint")
	cmd.Flags().Var(&timeout, "timeout", "how long --connect waits for each endpoint")
	a.connectorFlags(cmd, &only)
	return a.reports(cmd)
}

func narrowed(only store.Filter) bool { return only.Flow != "" || only.Connector != "" }

// loadToCheck makes warnings of what keeps a connector from starting, if it is not among those chosen.
func (a *app) loadToCheck(only store.Filter) (*config.Config, config.Problems) {
	if !narrowed(only) {
		return config.Load(a.flowFile, a.types)
	}
	cfg, problems := config.LoadToRun(a.flowFile, a.types)
	if cfg == nil {
		return nil, problems
	}
	for _, node := range cfg.Nodes {
		for _, p := range node.Unusable {
			p.Warning = !only.Names(node.Address)
			problems = append(problems, p)
		}
	}
	if problems.Err() != nil {
		return nil, problems
	}
	return cfg, problems
}

func diagnose(ctx context.Context, cfg *config.Config, only store.Filter, timeout time.Duration) []engine.Diagnosis {
	chosen := *cfg
	chosen.Nodes = slices.DeleteFunc(slices.Clone(cfg.Nodes), func(n *config.Node) bool { return !only.Names(n.Address) })
	others := map[string]flow.Diagnoser{}
	if cfg.Site.SMTP != nil && !narrowed(only) {
		others["smtp"] = notify.NewClient(*cfg.Site.SMTP)
	}
	return engine.Diagnose(ctx, &chosen, others, timeout)
}

func (r checkReport) unreachable() (n int) {
	for _, d := range r.Endpoints {
		if d.Failure() != nil {
			n++
		}
	}
	return n
}

func (a *app) printCheck(cfg *config.Config, r checkReport) {
	warnings := 0
	for _, p := range r.Problems {
		a.sayf("%s", p)
		if p.Warning {
			warnings++
		}
	}
	tail := "."
	if warnings > 0 {
		tail = ", " + flow.Plural(warnings, "warning") + "."
	}
	if cfg == nil {
		a.sayf("Found %s%s", flow.Plural(len(r.Problems)-warnings, "error"), tail)
		return
	}
	flows := map[string]bool{}
	for _, node := range cfg.Nodes {
		flows[node.Address.Flow()] = true
	}
	a.sayf("%s is valid: %s, %s%s", a.flowFile, flow.Plural(len(flows), "flow"), flow.Plural(len(cfg.Nodes), "connector"), tail)
	for _, d := range r.Endpoints {
		a.sayf("\n%s", d.Endpoint)
		for _, stage := range d.Stages {
			if f := stage.Failure; f != nil {
				a.fact("  FAILED  ", stage.Name, flow.Line(f.Cause))
				a.fact("          ", "Fix", f.Advice().String())
			} else {
				a.fact("  ok      ", stage.Name, cmp.Or(stage.Detail, "-"))
			}
		}
	}
	if failed := r.unreachable(); failed > 0 {
		a.sayf("\n%d of %s failed.", failed, flow.Plural(len(r.Endpoints), "endpoint"))
	} else if r.Endpoints != nil {
		a.sayf("\n%s tried, and none failed.", flow.Plural(len(r.Endpoints), "endpoint"))
	}
}

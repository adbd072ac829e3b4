// Package graph draws the connectors of a flow file and the paths between them.
package graph

import (
	"slices"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
)

// A Graph has no cycles.
type Graph struct {
	Nodes []*Node
	edges []edge
}

// A Node is a connector's box.
type Node struct {
	Address flow.Address
	// Link, Counts and Status are for the caller to set, and show only in SVG: where the box leads,
	// a third line of text, and a CSS class.
	Link, Counts, Status string

	kind string
	role flow.Role
}

type edge struct {
	from, to *Node
	path     *path
}

// A path is a kind of edge, and how each format draws it. The colours show on light and on dark.
type path struct {
	name, class, colour string
	// label tells a path apart where the format has no legend.
	label    string
	dashes   string
	dotStyle string
	// port is how far below the middle of a box the path meets it.
	port float64
	// pull is how much it matters that the path runs straight.
	pull float64
}

var (
	blue      = &path{name: "next", class: "blue", colour: "#2f81f7", dotStyle: "solid", pull: 6}
	red       = &path{name: "on_error", class: "red", colour: "#e5484d", dashes: "6 4", dotStyle: "dashed", port: 13, pull: 1}
	fallback  = &path{name: "fallback", class: "fallback", colour: "#c98200", label: "fallback", dashes: "11 4 2 4", dotStyle: "dotted", port: -13, pull: 2}
	jobFailed = &path{name: "on_job_failed", class: "job-failed", colour: "#e5484d", label: "job failed", dashes: "2 4", dotStyle: "dotted", port: -13, pull: 1}

	paths = []*path{blue, red, fallback, jobFailed}
)

// Of returns the graph of all the flows.
func Of(cfg *config.Config) *Graph {
	g := &Graph{}
	nodes := map[flow.Address]*Node{}
	for _, n := range cfg.Nodes {
		node := &Node{Address: n.Address, kind: n.Type.Name, role: n.Type.Role}
		if !n.Enabled {
			node.kind += " (off)"
		}
		g.Nodes, nodes[n.Address] = append(g.Nodes, node), node
	}
	drawn := map[edge]bool{}
	for _, n := range cfg.Nodes {
		add := func(p *path, targets ...flow.Address) {
			for _, to := range targets {
				if e := (edge{nodes[n.Address], nodes[to], p}); e.to != nil && !drawn[e] {
					g.edges, drawn[e] = append(g.edges, e), true
				}
			}
		}
		add(fallback, n.Rule.Fallback)
		add(jobFailed, n.OnJobFailed)
		add(blue, slices.Concat(n.Rule.Next, n.Links)...)
		add(red, n.Rule.OnError...)
	}
	return g
}

// Flow returns one flow's part of the graph, with the connectors elsewhere that it has paths to or from.
func (g *Graph) Flow(name string) *Graph {
	part := &Graph{}
	touched := map[*Node]bool{}
	for _, e := range g.edges {
		if e.from.Address.Flow() == name || e.to.Address.Flow() == name {
			part.edges, touched[e.from], touched[e.to] = append(part.edges, e), true, true
		}
	}
	for _, n := range g.Nodes {
		if touched[n] || n.Address.Flow() == name {
			part.Nodes = append(part.Nodes, n)
		}
	}
	return part
}

// flows groups the nodes by flow, in the order of the file.
func (g *Graph) flows() (flows [][]*Node) {
	index := map[string]int{}
	for _, n := range g.Nodes {
		i, known := index[n.Address.Flow()]
		if !known {
			i, index[n.Address.Flow()], flows = len(flows), len(flows), append(flows, nil)
		}
		flows[i] = append(flows[i], n)
	}
	return flows
}

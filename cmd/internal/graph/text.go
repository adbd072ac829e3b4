package graph

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

// Names of flows, connectors and types hold nothing that these formats would need escaped.

// DOT returns the graph for Graphviz.
func (g *Graph) DOT() []byte {
	shapes := map[flow.Role]string{flow.RoleSource: "shape=box, style=rounded", flow.RoleProcessor: "shape=hexagon", flow.RoleTarget: "shape=box"}
	var out bytes.Buffer
	out.WriteString("digraph waybill {\n  rankdir=LR\n  fontname=Helvetica\n  node [fontname=Helvetica]\n  edge [fontname=Helvetica]\n")
	for _, nodes := range g.flows() {
		name := nodes[0].Address.Flow()
		fmt.Fprintf(&out, "  subgraph %q {\n    label=%q\n    color=gray\n", "cluster_"+name, name)
		for _, n := range nodes {
			fmt.Fprintf(&out, "    %q [label=%q, %s]\n", n.Address, n.Address.Name()+"\n"+n.kind, shapes[n.role])
		}
		out.WriteString("  }\n")
	}
	for _, e := range g.edges {
		fmt.Fprintf(&out, "  %q -> %q [color=%q, style=%s", e.from.Address, e.to.Address, e.path.colour, e.path.dotStyle)
		if e.path.label != "" {
			fmt.Fprintf(&out, ", label=%q", e.path.label)
		}
		out.WriteString("]\n")
	}
	out.WriteString("}\n")
	return out.Bytes()
}

// Mermaid returns the graph as a Mermaid flowchart. Nodes are numbered, since names such as "end" are keywords there.
func (g *Graph) Mermaid() []byte {
	shapes := map[flow.Role][2]string{flow.RoleSource: {"([", "])"}, flow.RoleProcessor: {"{{", "}}"}, flow.RoleTarget: {"[", "]"}}
	var out bytes.Buffer
	out.WriteString("flowchart LR\n")
	ids := map[*Node]int{}
	for i, nodes := range g.flows() {
		fmt.Fprintf(&out, "  subgraph f%d [%q]\n", i, nodes[0].Address.Flow())
		for _, n := range nodes {
			ids[n] = len(ids)
			fmt.Fprintf(&out, "    n%d%s%q%s\n", ids[n], shapes[n.role][0], n.Address.Name()+"<br>"+n.kind, shapes[n.role][1])
		}
		out.WriteString("  end\n")
	}
	numbers := map[*path][]string{}
	for i, e := range g.edges {
		arrow := "-->"
		if e.path.dashes != "" {
			arrow = "-.->"
		}
		if e.path.label != "" {
			arrow += "|" + e.path.label + "|"
		}
		fmt.Fprintf(&out, "  n%d %s n%d\n", ids[e.from], arrow, ids[e.to])
		numbers[e.path] = append(numbers[e.path], fmt.Sprint(i))
	}
	for _, p := range paths {
		if len(numbers[p]) > 0 {
			fmt.Fprintf(&out, "  linkStyle %s stroke:%s,stroke-width:2px\n", strings.Join(numbers[p], ","), p.colour)
		}
	}
	return out.Bytes()
}

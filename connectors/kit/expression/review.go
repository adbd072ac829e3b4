package expression

import (
	"fmt"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/waybill-flow/waybill/flow"
)

// A reviewer mends or refuses comparisons that would not mean what they seem to.
type reviewer struct{ err error }

func (r *reviewer) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.MemberNode:
		if name, ok := n.Property.(*ast.StringNode); ok && n.Node.String() == "header" {
			name.Value = textproto.CanonicalMIMEHeaderKey(name.Value)
		}
	case *ast.BinaryNode:
		if slices.Contains([]string{"==", "!=", "<", "<=", ">", ">=", "in"}, n.Operator) {
			r.comparison(n)
		}
	}
}

func (r *reviewer) comparison(n *ast.BinaryNode) {
	isEquality := n.Operator == "==" || n.Operator == "!="
	switch {
	case n.Operator == "in":
		r.compare(&n.Left, n.Right)
		if list, ok := n.Right.(*ast.ArrayNode); ok && isContent(n.Left) && !slices.ContainsFunc(list.Nodes, isNoText) {
			n.Left = call("string", n.Left)
		}
		return
	case isCountingXPath(n.Left) && isContent(n.Right), isCountingXPath(n.Right) && isContent(n.Left):
		n.Left, n.Right = call(toNumber, n.Left), call(toNumber, n.Right)
	case isEquality && isUntyped(n.Left) && isUntyped(n.Right):
		n.Left, n.Right = call(toEqual, n.Left, n.Right), &ast.BoolNode{Value: true}
		return
	}
	r.compare(&n.Left, n.Right)
	r.compare(&n.Right, n.Left)
	if !isEquality && !isFact(n.Left) && !isFact(n.Right) { // as text, "9" is more than "10"
		n.Left, n.Right = call(ifNumber, n.Left), call(ifNumber, n.Right)
	}
}

// isFact says that node is one of the names whose type does not depend on the message.
func isFact(node ast.Node) bool {
	return slices.Contains([]string{"name", "stem", "ext", "size", "status", "error.attempts"}, node.String())
}

func (r *reviewer) compare(subject *ast.Node, other ast.Node) {
	// The values of a table, of XML and of headers are text.
	if givesNumber(other) && (isContent(*subject) || isHeader(*subject)) {
		*subject = call(toNumber, *subject)
	}
	switch other := other.(type) {
	case *ast.ArrayNode:
		for _, member := range other.Nodes {
			r.compare(subject, member)
		}
	case *ast.BoolNode:
		if isContent(*subject) || isHeader(*subject) {
			*subject = call(ifTruth, *subject)
		}
	case *ast.UnaryNode:
		r.compare(subject, other.Node)
	case *ast.StringNode:
		switch fact, value := (*subject).String(), other.Value; {
		case value == "":
		case fact == "error.class" && !slices.Contains(flow.Classes(), flow.Class(value)):
			r.err = fmt.Errorf("there is no class %q; the classes are %v", value, flow.Classes())
		case fact == "error.connector" && !strings.Contains(value, "/"):
			r.err = fmt.Errorf(`error.connector includes the flow; write "<flow>/%s"`, value)
		case fact == "ext" && !strings.HasPrefix(value, "."):
			r.err = fmt.Errorf(`ext includes the dot; write ".%s"`, value)
		}
	}
}

func isNoText(node ast.Node) bool {
	_, isText := node.(*ast.StringNode)
	return !isText
}

// isUntyped says that only the message shows whether node is a number.
func isUntyped(node ast.Node) bool {
	if n, ok := node.(*ast.BinaryNode); ok {
		return (n.Operator == "+" || n.Operator == "-") && isUntyped(n.Left) && isUntyped(n.Right)
	}
	return isContent(node)
}

var countingXPath = regexp.MustCompile(`^\s*(sum|count)\s*\(.*\)\s*$`)

func givesNumber(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.IntegerNode, *ast.FloatNode:
		return true
	case *ast.BuiltinNode:
		return slices.Contains([]string{"sum", "len", "count", "int", "float", "round", "abs"}, n.Name)
	case *ast.BinaryNode:
		return n.Operator == ".." || n.Operator == "*" || n.Operator == "/" || (n.Operator == "+" || n.Operator == "-") && (givesNumber(n.Left) || givesNumber(n.Right))
	}
	return calleeOf(node) == toNumber
}

func isCountingXPath(node ast.Node) bool {
	n, ok := node.(*ast.CallNode)
	if !ok || calleeOf(n) != "xpath" || len(n.Arguments) != 1 {
		return false
	}
	path, ok := n.Arguments[0].(*ast.StringNode)
	return ok && countingXPath.MatchString(path.Value)
}

// isContent says that node is a value as it stands in an item or a payload.
func isContent(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.MemberNode:
		return isContent(n.Node)
	case *ast.ChainNode:
		return isContent(n.Node)
	case *ast.IdentifierNode:
		return n.Value == "item" || n.Value == "json" || n.Value == "text"
	}
	callee := calleeOf(node)
	return callee == "capture" || lookups[callee] != nil
}

func isHeader(node ast.Node) bool {
	member, ok := node.(*ast.MemberNode)
	return ok && member.Node.String() == "header"
}

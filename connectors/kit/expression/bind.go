package expression

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
)

// A reading finds a text in the payload.
type reading func(*Scope) (string, error)

// lookups are the functions that find a text in the payload by one argument. Each checks its argument as
// the flow file loads, unless that is computed. One that is listed here is known to all expressions.
var lookups = map[string]func(argument string) (reading, error){
	"xpath": compileXPath,
	"edi":   compileEDI,
}

// The functions that the patches of this package call.
const (
	toNumber    = "number"
	ifNumber    = "_number"
	ifTruth     = "_truth"
	toReckon    = "_reckon"
	toCalculate = "_calculate"
	toSum       = "_sum"
	toEqual     = "_equal"
	toRead      = "_read"
	toLookUp    = "_lookUp"
	toTest      = "_test"
	toJSON      = "_json"
	toCapture   = "_capture"
	toOrder     = "_order"
)

var functions = []expr.Option{
	expr.Function(toNumber, func(a ...any) (any, error) { return number(a[0]) }, new(func(any) any)),
	expr.Function("string", func(a ...any) (any, error) { return stringOf(a[0]) }, new(func(any) string)),
	expr.Function(ifNumber, func(a ...any) (any, error) { return forOrdering(a[0]) }),
	expr.Function(ifTruth, func(a ...any) (any, error) { return truthIfAny(a[0]), nil }),
	expr.Function(toReckon, func(a ...any) (any, error) { return forReckoning(a[0]), nil }),
	expr.Function(toCalculate, func(a ...any) (any, error) { return calculate(a[0].(string), a[1], a[2]) }),
	expr.Function(toSum, func(a ...any) (any, error) { return sum(a[0]) }),
	expr.Function(toEqual, func(a ...any) (any, error) { return equal(a[0], a[1]), nil }, new(func(any, any) bool)),
	expr.Function(toRead, func(a ...any) (any, error) { return a[1].(reading)(a[0].(*Scope)) }, new(func(any, any) string)),
	expr.Function(toLookUp, lookUp, new(func(any, string, string) string)),
	expr.Function(toTest, func(a ...any) (any, error) { return a[1].(test)(a[0].(*Scope)) }, new(func(any, any) bool)),
	expr.Function(toJSON, func(a ...any) (any, error) { return a[0].(*Scope).json(*a[1].(*jsonPath)) }),
	expr.Function(toCapture, func(a ...any) (any, error) { return capture(a[0], a[1]) }, new(func(any, any) string)),
	expr.Function(toOrder, func(a ...any) (any, error) {
		return a[0].(*Scope).keepOrder(a[1].(map[string]any), a[2].([]string)), nil
	}),
}

func lookUp(arguments ...any) (any, error) {
	scope, function := arguments[0].(*Scope), arguments[1].(string)
	argument, ok := arguments[2].(string)
	if !ok {
		return nil, fmt.Errorf("%s takes a text", function)
	}
	read, err := lookups[function](argument)
	if err != nil {
		return nil, err
	}
	return read(scope)
}

// A binder turns the names that read the payload into calls on the scope. It tells each how little it needs.
type binder struct {
	// declared are names that the expression has taken for itself.
	declared map[string]bool
	// texts are the nodes that stand for the whole text, and paths those that lead into the JSON.
	texts map[ast.Node]bool
	paths map[ast.Node]*jsonPath
	err   error
}

func newBinder(declared map[string]bool) *binder {
	return &binder{declared: declared, texts: map[ast.Node]bool{}, paths: map[ast.Node]*jsonPath{}}
}

func (b *binder) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		b.name(node, n.Value)
	case *ast.ChainNode:
		b.paths[n] = b.paths[n.Node]
	case *ast.MemberNode:
		if path := b.paths[n.Node]; path != nil && path.extend(n.Property) {
			b.paths[n] = path
		}
	case *ast.SliceNode:
		end, isFixed := n.To.(*ast.IntegerNode)
		_, startIsFixed := n.From.(*ast.IntegerNode)
		if b.texts[n.Node] && isFixed && (n.From == nil || startIsFixed) {
			n.Node = readCall(textStart(utf8.UTFMax * end.Value))
		}
		*node = call(toSlice, n.Node, cmp.Or[ast.Node](n.From, &ast.NilNode{}), cmp.Or[ast.Node](n.To, &ast.NilNode{}))
	case *ast.BinaryNode:
		b.search(node, n.Operator, n.Left, n.Right)
	case *ast.BuiltinNode:
		if n.Name == "hasPrefix" && len(n.Arguments) == 2 {
			b.search(node, "startsWith", n.Arguments[0], n.Arguments[1])
		}
	case *ast.CallNode:
		b.call(node, n)
	case *ast.MapNode:
		*node = call(toOrder, scopeNode(), n, &ast.ConstantNode{Value: fixedKeys(n)})
	}
}

func (b *binder) name(node *ast.Node, name string) {
	switch {
	case b.declared[name]:
	case name == "text":
		*node = readCall((*Scope).text)
		b.texts[*node] = true
	case name == "json":
		path := new(jsonPath)
		*node = call(toJSON, scopeNode(), &ast.ConstantNode{Value: path})
		b.paths[*node] = path
	}
}

// search streams a comparison of the text with a fixed one.
func (b *binder) search(node *ast.Node, operator string, subject, other ast.Node) {
	sought, ok := other.(*ast.StringNode)
	if !ok || !b.texts[subject] {
		return
	}
	var t test
	switch operator {
	case "startsWith":
		t = textStartsWith(sought.Value)
	case "contains":
		t = textContains(sought.Value)
	case "matches":
		pattern, err := regexp.Compile(sought.Value)
		b.fail(err)
		t = textMatches(pattern)
	default:
		return
	}
	*node = call(toTest, scopeNode(), &ast.ConstantNode{Value: t})
}

func (b *binder) call(node *ast.Node, n *ast.CallNode) {
	switch name := calleeOf(n); {
	case b.declared[name]:
	case name == "capture" && len(n.Arguments) != 2:
		b.fail(errors.New(`capture takes a value and a regular expression, as in capture(name, "-([0-9]+)")`))
	case name == "capture":
		*node = b.capture(n.Arguments[0], n.Arguments[1])
	case lookups[name] == nil:
	case len(n.Arguments) != 1:
		b.fail(fmt.Errorf("%s takes one text", name))
	default:
		*node = b.lookup(name, n.Arguments[0])
	}
}

func (b *binder) capture(value, pattern ast.Node) ast.Node {
	fixed, ok := pattern.(*ast.StringNode)
	if !ok {
		return call(toCapture, value, pattern)
	}
	compiled, err := compileCapture(fixed.Value)
	b.fail(err)
	if b.texts[value] {
		return readCall(textCapture(compiled))
	}
	return call(toCapture, value, &ast.ConstantNode{Value: compiled})
}

func (b *binder) lookup(function string, argument ast.Node) ast.Node {
	fixed, ok := argument.(*ast.StringNode)
	if !ok {
		return call(toLookUp, scopeNode(), &ast.StringNode{Value: function}, argument)
	}
	read, err := lookups[function](fixed.Value)
	b.fail(err)
	return readCall(read)
}

func (b *binder) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

func readCall(read reading) ast.Node {
	return call(toRead, scopeNode(), &ast.ConstantNode{Value: read})
}

func scopeNode() ast.Node { return &ast.IdentifierNode{Value: "_scope"} }

func fixedKeys(object *ast.MapNode) []string {
	var keys []string
	for _, pair := range object.Pairs {
		if key, ok := pair.(*ast.PairNode).Key.(*ast.StringNode); ok {
			keys = append(keys, key.Value)
		}
	}
	return keys
}

package expression

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
)

// A program is a compiled expression, or none.
type program struct {
	source   string
	compiled *vm.Program
	// number is set if the whole expression is one, so that 1.50 keeps its digits.
	number                          json.Number
	readsItem, usesStatus, isAnswer bool
	// isPath says that the whole expression is path.
	isPath bool
	path   jsonPath
}

// String returns the expression as it was written.
func (p program) String() string { return p.source }

// IsZero says that the setting is absent or empty.
func (p program) IsZero() bool { return p.compiled == nil }

func (p *program) compile(source string, env any, options ...expr.Option) error {
	*p = program{source: strings.TrimSpace(source)}
	if p.source == "" {
		return nil
	}
	tree, err := parser.Parse(source)
	if err != nil {
		return explain(err, env)
	}
	used := usage{names: map[string]bool{}, declared: map[string]bool{}}
	ast.Walk(&tree.Node, &used)
	reviewer, binder := new(reviewer), newBinder(used.declared)
	options = slices.Concat(options, functions, characterFunctions, []expr.Option{
		expr.Env(env), expr.Patch(reviewer), expr.Patch(reckoner{}), expr.Patch(binder),
	})
	p.compiled, err = expr.Compile(source, options...)
	if err := cmp.Or(binder.err, reviewer.err, err); err != nil {
		return explain(err, env)
	}
	p.path, p.isPath = onlyPath(tree.Node)
	p.readsItem = used.names["item"] || used.names["$env"]
	p.usesStatus = used.names["status"]
	_, p.isAnswer = env.(answerFacts)
	if decimalForm.MatchString(p.source) && json.Valid([]byte(p.source)) {
		p.number = json.Number(p.source)
	}
	return nil
}

func (p program) run(s *Scope) (any, error) {
	if p.number != "" {
		return p.number, nil
	}
	if p.readsItem {
		if err := s.loadItem(); err != nil {
			return nil, err
		}
	}
	var env any = &s.facts
	if p.isAnswer {
		env = answerFacts{s.facts, s.status}
	}
	result, err := expr.Run(p.compiled, env)
	return result, plain(err)
}

// A usage lists the names in an expression, and those that it declares with let.
type usage struct{ names, declared map[string]bool }

func (u *usage) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		u.names[n.Value] = true
	case *ast.VariableDeclaratorNode:
		u.declared[n.Name] = true
	}
}

// explain adds the mend to an error of compiling.
func explain(err error, env any) error {
	err = plain(err)
	names := factNames
	if _, ok := env.(answerFacts); ok {
		names = "status, " + names
	}
	switch text := err.Error(); {
	case strings.Contains(text, "unknown name"):
		return fmt.Errorf(`%w; an expression can use %s. A fixed text needs quotes of its own, as in '"text"'`, err, names)
	case strings.Contains(text, "has no field"):
		return fmt.Errorf("%w; an expression can use %s", err, names)
	case strings.Contains(text, `Operator("=")`):
		return fmt.Errorf("%w; to compare, write ==", err)
	case strings.Contains(text, `Operator(":")`):
		return fmt.Errorf("%w; an object within map needs brackets, as in map(json.lines, ({sku: .id}))", err)
	case strings.Contains(text, "invalid char escape"):
		return fmt.Errorf("%w; write a backslash twice, or put the text in backquotes, as in `\\d+`", err)
	}
	return err
}

var goNames = strings.NewReplacer("type expression.throw", "error", "json.Number", "number", "<nil>", "nothing", "interface {}", "any")

// plain drops the drawing of the source from expr's errors, and the names of Go.
func plain(err error) error {
	if e, ok := errors.AsType[*file.Error](err); ok {
		return errors.New(goNames.Replace(e.Message))
	}
	return err
}

func call(function string, arguments ...ast.Node) *ast.CallNode {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: function}, Arguments: arguments}
}

// calleeOf returns the name of the function that node calls, or "".
func calleeOf(node ast.Node) string {
	if n, ok := node.(*ast.CallNode); ok {
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
			return callee.Value
		}
	}
	return ""
}

package expression

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm/runtime"

	"github.com/waybill-flow/waybill/connectors/internal/decimal"
	"github.com/waybill-flow/waybill/flow/plumbing/numeral"
)

// A number from a message stays a json.Number, with its digits, for as long as it is only passed along.
// A reckoner converts it wherever an expression computes with it.
type reckoner struct{}

// computing are the functions of expr that look at the value of a number.
var computing = []string{
	"sum", "type", "abs", "log2", "ceil", "floor", "round", "int", "float", "max", "min", "mean", "median", "sort", "uniq",
	"repeat", "split", "splitAfter", "replace", "bitand", "bitor", "bitxor", "bitnand", "bitnot", "bitshl", "bitshr", "bitushr",
}

// selecting are those that compute with all but their first argument, from which they return parts.
var selecting = []string{"sortBy", "groupBy", "get", "take"}

func (reckoner) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.BinaryNode:
		if n.Operator != "??" {
			reckon(&n.Left)
			reckon(&n.Right)
		}
		if _, isArithmetic := arithmetic[n.Operator]; isArithmetic && (mayBeInexact(n.Left) || mayBeInexact(n.Right)) {
			*node = call(toCalculate, &ast.StringNode{Value: n.Operator}, n.Left, n.Right)
		}
	case *ast.UnaryNode:
		reckon(&n.Node)
	case *ast.MemberNode:
		reckon(&n.Property)
	case *ast.SliceNode:
		reckon(&n.From)
		reckon(&n.To)
	case *ast.BuiltinNode:
		for i := range n.Arguments {
			if slices.Contains(computing, n.Name) || i > 0 && slices.Contains(selecting, n.Name) {
				reckon(&n.Arguments[i])
			}
		}
		if n.Name == "sum" && len(n.Arguments) == 1 {
			*node = call(toSum, n.Arguments[0])
		} else if n.Name == "sum" {
			*node = call(toSum, &ast.BuiltinNode{Name: "map", Arguments: n.Arguments})
		}
	}
}

func mayBeInexact(operand ast.Node) bool {
	return calleeOf(operand) == toReckon || operand.Type().Kind() == reflect.Float64
}

var arithmetic = map[string]struct {
	inExpr  func(a, b any) any
	exactly func(result, a, b *big.Rat) *big.Rat
}{
	"+": {runtime.Add, (*big.Rat).Add},
	"-": {runtime.Subtract, (*big.Rat).Sub},
	"*": {runtime.Multiply, (*big.Rat).Mul},
	"/": {func(a, b any) any { return runtime.Divide(a, b) }, (*big.Rat).Quo},
}

// calculate is expr's arithmetic, except that 0.1 + 0.2 is 0.3, and that a whole number does not wrap around.
func calculate(operator string, a, b any) (any, error) {
	operate := arithmetic[operator].inExpr
	result := operate(a, b)
	if roughly, isFloat := result.(float64); isFloat && isAmount(a) && isAmount(b) && decimal.Of(roughly) != nil {
		return decimal.Float(arithmetic[operator].exactly(new(big.Rat), decimal.Of(runtime.ToFloat64(a)), decimal.Of(runtime.ToFloat64(b)))), nil
	}
	if _, whole := result.(int); !whole {
		return result, nil
	}
	if roughly := operate(runtime.ToFloat64(a), runtime.ToFloat64(b)).(float64); math.Abs(roughly) >= math.MaxInt {
		return nil, fmt.Errorf("the result %v is too large to be exact", roughly)
	}
	return result, nil
}

// isAmount leaves out a number such as 1/3, whose digits are cut off. Binary serves that better: times 3, it is 1.
func isAmount(value any) bool {
	switch value := value.(type) {
	case int, int64:
		return true
	case float64:
		rounded, err := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 14, 64), 64)
		return err == nil && rounded == value && !math.IsInf(value, 0)
	}
	return false
}

// sum is expr's, by way of calculate.
func sum(list any) (total any, err error) {
	terms := reflect.ValueOf(list)
	if terms.Kind() != reflect.Slice {
		return nil, errors.New("sum takes a list")
	}
	total = 0
	for i := 0; i < terms.Len() && err == nil; i++ {
		term := terms.Index(i).Interface()
		if text, isText := term.(string); isText {
			return nil, fmt.Errorf("sum has got the text %.40q; convert it, as in sum(list, number(#))", text)
		}
		total, err = calculate("+", total, term)
	}
	return total, err
}

func reckon(node *ast.Node) {
	switch n := (*node).(type) {
	case nil, *ast.NilNode, *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
	case *ast.PredicateNode:
		reckon(&n.Node)
	case *ast.ConditionalNode:
		reckon(&n.Exp1)
		reckon(&n.Exp2)
	case *ast.ArrayNode:
		for i := range n.Nodes {
			reckon(&n.Nodes[i])
		}
	default:
		if mayHoldDigits(n) {
			*node = call(toReckon, n)
		}
	}
}

// mayHoldDigits spares the nodes whose type is known, so that expr can still check them.
func mayHoldDigits(node ast.Node) bool {
	// These have no type before they are bound.
	if callee := calleeOf(node); node.String() == "text" || callee == "capture" || lookups[callee] != nil {
		return false
	}
	t := node.Type()
	for t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	return t.Kind() == reflect.Interface
}

// forReckoning returns a copy of value in which each json.Number is a number of Go.
func forReckoning(value any) any {
	switch value := value.(type) {
	case json.Number:
		if n, err := value.Int64(); err == nil {
			return n
		}
		n, _ := value.Float64() // infinite if it is too large
		return n
	case map[string]any:
		copied := make(map[string]any, len(value))
		for key, member := range value {
			copied[key] = forReckoning(member)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, member := range value {
			copied[i] = forReckoning(member)
		}
		return copied
	}
	return value
}

var decimalForm = regexp.MustCompile(`^([-+]?)(?:(\d+)\.?(\d*)|\.(\d+))([eE][-+]?\d+)?$`)

// number reads text as a number with the same digits, and leaves other values as they are.
func number(value any) (any, error) {
	text, ok := value.(string)
	if !ok {
		return value, nil
	}
	text = strings.TrimSpace(text)
	parts := decimalForm.FindStringSubmatch(text)
	if parts == nil {
		return nil, fmt.Errorf("%.40q is not a number", text)
	}
	sign, whole, fraction, exponent := parts[1], parts[2], parts[3]+parts[4], parts[5]
	digits := strings.TrimLeft(whole, "0")
	if digits == "" {
		digits = "0"
	}
	if fraction != "" {
		digits += "." + fraction
	}
	return json.Number(strings.TrimPrefix(sign, "+") + digits + exponent), nil
}

// equal compares two values of a message. A number equals the text that says it, and long IDs keep all their digits.
func equal(a, b any) bool {
	_, aIsText := a.(string)
	_, bIsText := b.(string)
	if !aIsText || !bIsText {
		a, b = numberIfAny(a), numberIfAny(b)
	}
	x, _ := a.(json.Number)
	y, _ := b.(json.Number)
	if wholeNumber.MatchString(string(x)) && wholeNumber.MatchString(string(y)) {
		return x == y
	}
	return runtime.Equal(forReckoning(a), forReckoning(b))
}

var wholeNumber = regexp.MustCompile(`^-?[1-9]\d*$`)

// numberIfAny leaves text that is no number as it is, such as a date.
func numberIfAny(value any) any {
	if n, err := number(value); err == nil {
		return n
	}
	return value
}

// forOrdering is numberIfAny, but refuses text that would be put in the wrong order.
func forOrdering(value any) (any, error) {
	n, err := number(value)
	if text, _ := value.(string); err != nil && !numeral.InLocalForm(text) {
		return value, nil
	}
	return n, err
}

// formatFloat keeps 15 digits, so that 3 * 19.99 is 59.97. It refuses a whole number that has lost digits.
func formatFloat(n float64) (string, error) {
	switch {
	case math.IsNaN(n) || math.IsInf(n, 0):
		return "", fmt.Errorf("the result is %v, as after dividing by zero", n)
	case math.Abs(n) >= 1e15:
		return "", fmt.Errorf("the result %v is too large to be exact", n)
	}
	rounded, err := strconv.ParseFloat(strconv.FormatFloat(n, 'e', 14, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64), err
}

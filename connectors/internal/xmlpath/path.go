// Package xmlpath finds a value in an XML document of any size, by XPath 1.0.
//
// The XPath library works on a tree, which is read only as far as it walks. But it keeps all that it has
// passed, and walks to the end for a union or a position. So a path that only leads downwards is taken
// apart into routes. Their plain steps are followed in one pass that forgets what it has passed, and the
// library gets only what is left of the path, within one element at a time.
package xmlpath

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/antchfx/xpath"
)

// A Path is a checked XPath expression. It is safe for concurrent use.
type Path struct {
	source string
	// prefixes maps each prefix in the expression to itself.
	prefixes map[string]string
	// backwards says that a later part of the document may lead to an earlier match.
	backwards bool
	// single says that the expression is (…)[1], whose routes lead to the later matches too.
	single bool
	// summed is what lies in the brackets if the expression is sum(…), or "".
	summed string
	// routes is nil if the library must do all the work.
	routes []route
}

// Compile checks an expression.
func Compile(source string) (*Path, error) {
	words, err := tokenize(source)
	if err != nil {
		return nil, err
	}
	p := &Path{source: source, prefixes: map[string]string{}}
	for i, word := range words {
		if prefix, _, ok := strings.Cut(word, ":"); ok && isName(word) {
			p.prefixes[prefix] = prefix
		}
		if words.at(i+1) == "::" && (strings.HasPrefix(word, "ancestor") || strings.HasPrefix(word, "preceding")) {
			p.backwards = true
		}
	}
	switch {
	case words.calls("name"):
		return nil, errors.New("name() is not supported; use local-name(), or write the name with its prefix as a step")
	case words.calls("namespace-uri") && len(p.prefixes) > 0:
		return nil, errors.New("namespace-uri() cannot be used together with prefixes; leave them out")
	}
	// Without the brackets, the library would ignore whatever follows a whole expression.
	if _, err := p.compile("(" + source + ")"); err != nil {
		return nil, err
	}
	p.routes = p.routesOf(words)
	p.single = words.at(0) == "(" && strings.Join(words[words.closing(0)+1:], "") == "[1]"
	if words.at(0) == "sum" && words.at(1) == "(" && words.closing(1) == len(words)-1 {
		_, p.summed, _ = strings.Cut(strings.TrimSuffix(strings.TrimSpace(source), ")"), "(")
	}
	return p, nil
}

// compile is called for each search, since the library's expressions keep state.
func (p *Path) compile(source string) (*xpath.Expr, error) {
	return xpath.CompileWithNS(source, p.prefixes)
}

func (p *Path) navigator(d *Document, top *node) *navigator {
	return &navigator{document: d, top: top, at: top, byPrefix: len(p.prefixes) > 0}
}

// First returns the text of the first match or "". For an expression such as count(//a) it returns the result.
func (p *Path) First(d *Document) (string, error) {
	return p.find(d, func(*navigator) bool { return true })
}

// Other returns the text of the first match that says something other than known, or "". White space around it does not count.
func (p *Path) Other(d *Document, known string) (string, error) {
	if p.single {
		return "", nil
	}
	differs := func(text string) bool { return !slices.Contains([]string{"", known}, strings.TrimSpace(text)) }
	text, err := p.find(d, func(match *navigator) bool { return differs(match.text()) })
	if !differs(text) {
		return "", err
	}
	return text, err
}

// A filter says which matches count.
type filter func(match *navigator) bool

func (p *Path) find(d *Document, wanted filter) (text string, err error) {
	// The library panics at an argument of the wrong type.
	defer func() {
		if fault := recover(); fault != nil {
			text, err = "", fmt.Errorf("%v", fault)
		}
	}()
	d.moves = 0
	if p.routes != nil {
		text, err = p.follow(d, wanted)
	} else {
		text, err = p.evaluate(d, wanted)
	}
	if d.err != nil {
		return "", d.err
	}
	return text, err
}

// evaluate leaves the whole expression to the library.
func (p *Path) evaluate(d *Document, wanted filter) (string, error) {
	compiled, err := p.compile(cmp.Or(p.summed, p.source))
	if err != nil {
		return "", err
	}
	switch result := compiled.Evaluate(p.navigator(d, d.root)).(type) {
	case *xpath.NodeIterator:
		if p.summed != "" {
			return addUp(result)
		}
		return p.earliest(d, result, wanted).text(), nil
	case float64:
		return formatNumber(result)
	default:
		return fmt.Sprint(result), nil
	}
}

// earliest returns the match that comes first in the document, or nil. The library may give a shallow
// match before a deeper one that precedes it. That one has been read by then, so the rest need not be.
func (p *Path) earliest(d *Document, matches *xpath.NodeIterator, wanted filter) (first *navigator) {
	for matches.MoveNext() {
		if match := matches.Current().Copy().(*navigator); wanted(match) {
			first = earlier(first, match)
			d.frozen = !p.backwards
		}
	}
	d.frozen = false
	return first
}

func earlier(first, other *navigator) *navigator {
	if first == nil || other != nil && other.Identity() < first.Identity() {
		return other
	}
	return first
}

// formatNumber keeps 15 digits, which hides the error of adding amounts in binary.
func formatNumber(n float64) (string, error) {
	if math.IsNaN(n) || math.IsInf(n, 0) {
		return "", errors.New("the XPath reckons with something that is not a number")
	}
	rounded, err := strconv.ParseFloat(strconv.FormatFloat(n, 'e', 14, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64), err
}

// A search follows a path's routes through one document.
type search struct {
	path     *Path
	document *Document
	wanted   filter
	// tails holds each route's compiled tail, or nil.
	tails []*xpath.Expr
	first *navigator
}

// A progress is a route that waits for its next step among the children of one node.
type progress struct {
	route, step int
	// matched counts the children that had the step's name.
	matched int
}

func (p *Path) follow(d *Document, wanted filter) (string, error) {
	s := search{path: p, document: d, wanted: wanted, tails: make([]*xpath.Expr, len(p.routes))}
	waiting := make([]progress, len(p.routes))
	for i, r := range p.routes {
		waiting[i].route = i
		if r.tail == "" {
			continue
		}
		var err error
		s.tails[i], err = p.compile(r.tail)
		if err != nil {
			return "", err
		}
	}
	s.walk(d.root, waiting)
	return s.first.text(), nil
}

// walk visits what is within parent, and says whether the search is over.
func (s *search) walk(parent *node, waiting []progress) (over bool) {
	d := s.document
	var inner []progress
	for child := d.firstChild(parent); child != nil; {
		inner = s.enter(child, waiting, inner[:0])
		// A tail's match lies further on, and another route may match before it.
		reached := s.first != nil && s.first.at == child
		noneLeft := parent == d.root && len(inner) == 0 && s.first == nil
		if reached || noneLeft || !d.move() || s.walk(child, inner) {
			return true
		}
		next := d.nextSibling(child)
		d.forget(child)
		child = next
	}
	return false
}

// enter takes the steps that n matches, and appends to inner what waits for its children.
func (s *search) enter(n *node, waiting, inner []progress) []progress {
	if n.kind != xpath.ElementNode {
		return inner
	}
	add := func(next progress) {
		if !slices.Contains(inner, next) {
			inner = append(inner, next)
		}
	}
	for i := range waiting {
		w := &waiting[i]
		steps := s.path.routes[w.route].steps
		step := steps[w.step]
		if step.anyDepth {
			add(progress{route: w.route, step: w.step})
		}
		if !step.matches(n.name) {
			continue
		}
		w.matched++
		switch {
		case step.position != 0 && step.position != w.matched:
		case w.step+1 < len(steps):
			add(progress{route: w.route, step: w.step + 1})
		default:
			s.arrive(n, s.tails[w.route])
		}
	}
	return inner
}

// arrive notes the match of a route whose steps have led to n.
func (s *search) arrive(n *node, tail *xpath.Expr) {
	match := s.path.navigator(s.document, n)
	switch {
	case tail != nil:
		match = s.path.earliest(s.document, tail.Select(match), s.wanted)
	case !s.wanted(match):
		return
	}
	s.first = earlier(s.first, match)
}

package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/waybill-flow/waybill/flow"
)

// folded is the form in which columns hold names, and in which they are looked for. Neither letter case nor
// the way in which an accent is encoded makes a difference to it.
func folded(name string) string {
	name = strings.ReplaceAll(searchable(name), nameSeparator, "\uFFFD")
	if utf8.RuneCountInString(name) == len(name) {
		return strings.ToLower(name)
	}
	// The Turkish İ folds to an i with a second dot, which nobody types.
	return norm.NFC.String(strings.ReplaceAll(cases.Fold().String(norm.NFD.String(name)), "i\u0307", "i"))
}

// A block's summary has the names of its jobs. A step may get another name at any later time, so those names
// are added to step_names. A row there serves a few jobs and a few steps of each, so that it stays short.
const (
	nameJobBits  = 6
	nameStepBits = 6
	nameRowMask  = (1<<nameJobBits-1)<<stepBits | (1<<nameStepBits - 1)
)

var (
	nameSchema     = []string{`CREATE TABLE step_names (id {key}, names TEXT NOT NULL)`}
	stepNamesTable = newTable("step_names", []string{"id", "names"}, "ON CONFLICT (id) DO UPDATE SET names = step_names.names || '/' || excluded.names")
)

// noteName makes a step findable by a name that is new in its job.
func (b *batch) noteName(s *stepRow) {
	row := s.key &^ nameRowMask
	b.stepNames[row] = append(b.stepNames[row], folded(s.Name))
}

func (b *batch) putStepNames() {
	for row, names := range b.stepNames {
		b.put(stepNamesTable, row, strings.Join(slices.Compact(names), "/"))
	}
	clear(b.stepNames)
}

// mostWords is the most that a search may have.
const mostWords = 32

// readSearch turns the filter's name and words into patterns, and an ID among the words into bounds.
func (q *search) readSearch(ctx context.Context) error {
	if q.Name != "" {
		q.patterns = []string{folded(q.Name)}
	}
	for word := range strings.FieldsSeq(q.Search) {
		isID, err := q.narrowToID(ctx, strings.Trim(word, `"'<>(),.;:`))
		if err != nil {
			return err
		}
		if !isID {
			q.patterns = append(q.patterns, "*"+strings.ReplaceAll(folded(word), "[", "[[]")+"*")
		}
	}
	return nil
}

// narrowToID is false for a word that is no stored ID. It may still be part of a name.
func (q *search) narrowToID(ctx context.Context, word string) (bool, error) {
	_, key := parseID(word)
	if key == 0 {
		return false, nil
	}
	_, err := q.store.jobRow(ctx, word)
	if errors.Is(err, flow.ErrNotFound) {
		return false, nil
	}
	last := key
	if key == jobKey(key) {
		last += MaxSteps
	}
	q.first, q.last = max(q.first, key), min(q.last, last)
	return true, err
}

// named is the condition that a column fits all the patterns.
func (q *search) named(c *conditions, column string) string {
	terms := make([]string, len(q.patterns))
	for i, pattern := range q.patterns {
		condition, value := q.store.db.glob(column, fmt.Sprintf("$%d", len(c.values)+1), pattern)
		c.values.add(value)
		terms[i] = condition
	}
	return strings.Join(terms, " AND ")
}

// mostLiterals is how many pieces of the patterns, longest first, a list of names is tested for.
const mostLiterals = 4

var wildcards = regexp.MustCompile(`\[[!^]?\]?[^\]]*\]|[*?]`)

// literals returns what a name must contain to fit the patterns.
func (q *search) literals() []string {
	all := slices.DeleteFunc(wildcards.Split(strings.Join(q.patterns, "*"), -1), func(piece string) bool { return piece == "" })
	slices.SortFunc(all, func(a, b string) int { return len(b) - len(a) })
	return all[:min(len(all), mostLiterals)]
}

// namesContain adds the condition that the list in the column names contains each of the literals.
func (q *search) namesContain(c *conditions, literals []string) {
	for _, literal := range literals {
		c.and(q.store.db.dialect("{instr}(names, " + c.values.add(literal) + ") > 0"))
	}
}

// nameSeparator stands between the names of a block's summary. No folded name has it.
const nameSeparator = "\x1f"

// oneNameHas says that a summary has a name with all the literals.
func oneNameHas(names string, literals []string) bool {
	for {
		at := strings.Index(names, literals[0])
		if at < 0 {
			return false
		}
		var name string
		name, names, _ = strings.Cut(names[strings.LastIndex(names[:at], nameSeparator)+1:], nameSeparator)
		if !slices.ContainsFunc(literals[1:], func(literal string) bool { return !strings.Contains(name, literal) }) {
			return true
		}
	}
}

// blocksByStepName returns the blocks in which a step may fit the patterns although its job does not.
func (q *search) blocksByStepName(ctx context.Context) (map[int64]bool, error) {
	if q.patterns == nil {
		return nil, nil
	}
	c := new(conditions)
	q.namesContain(c, q.literals())
	var blocks []int64
	err := q.query(ctx, fmt.Sprintf(`SELECT DISTINCT id / %d FROM step_names WHERE %s`, int64(blockKeys), c.take()), c.values, collect(&blocks))
	found := make(map[int64]bool, len(blocks))
	for _, block := range blocks {
		found[block] = true
	}
	return found, err
}

// tighten cuts a loose span down to the jobs from the first to the last in which a name fits. Reading one
// table's names costs a tenth of looking up each step's job, or each job's steps.
func (q *search) tighten(ctx context.Context, s span) (span, error) {
	first, last := max(s.first, jobKey(q.first)), min(s.last, q.last|MaxSteps)
	if !s.loose || first > last {
		return s, nil
	}
	tables := []string{"jobs"}
	if s.stepsNamed {
		tables = append(tables, "steps")
	}
	c := &conditions{values: args{first, last}}
	fits := q.named(c, "name")
	var arms []string
	for _, table := range tables {
		arms = append(arms, fmt.Sprintf(`SELECT (SELECT id FROM %[1]s WHERE id BETWEEN $1 AND newest.id AND %[2]s ORDER BY id LIMIT 1), newest.id
			FROM (SELECT id FROM %[1]s WHERE id BETWEEN $1 AND $2 AND %[2]s ORDER BY id DESC LIMIT 1) AS newest`, table, fits))
	}
	tight := span{first: last, last: beforeAllKeys, stepsNamed: s.stepsNamed}
	err := q.query(ctx, strings.Join(arms, " UNION ALL "), c.values, func(rows *sql.Rows) error {
		var oldest, newest int64
		err := rows.Scan(&oldest, &newest)
		tight.first, tight.last = min(tight.first, jobKey(oldest)), max(tight.last, jobKey(newest)+MaxSteps)
		return err
	})
	return tight, err
}

package store

import (
	"context"
	"database/sql"
	"fmt"
	"math"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-flow/waybill/flow"
)

// Indexes on jobs' names, times and connectors would slow every arrival. Instead each block of 1,024
// jobs is summed up once, and a search reads only the blocks that may hold a match.
const (
	blockBits = stepBits + 10
	blockKeys = 1 << blockBits
)

// A row of visits says that a job of the block arrived, or has a step, at the connector.
var visitsTable = newTable("visits", []string{"connector", "block"}, "ON CONFLICT (connector, block) DO NOTHING")

func (b *batch) visit(connector flow.Address, key int64) {
	block := key >> blockBits
	if last, known := b.lastBlock[connector]; !known || last != block {
		b.lastBlock[connector] = block
		b.put(visitsTable, string(connector), block)
	}
}

// summarizeBlocks sums up the blocks from the last summary on, up to the key $1.
var summarizeBlocks = fmt.Sprintf(`INSERT INTO blocks (block, earliest, latest, names)
	SELECT id / %d, min(received), max(received), string_agg(name, '`+nameSeparator+`') FROM jobs
	WHERE id >= (SELECT coalesce(max(block) + 1, 0) FROM blocks) * %[1]d AND id < $1 GROUP BY 1`, int64(blockKeys))

// summarizeBlockBefore sums up the last block, if key is the first of a new one.
func (b *batch) summarizeBlockBefore(key int64) {
	if key%blockKeys == 0 {
		b.flush()
		b.exec(summarizeBlocks, key)
	}
}

// pruneBlocks removes what is left of the blocks that retention has emptied.
func (b *batch) pruneBlocks() {
	for _, table := range []string{"blocks", "visits", "stripped_blocks"} {
		b.exec(fmt.Sprintf(`DELETE FROM %s WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE id >= block * %d AND id < (block + 1) * %[2]d)`, table, blockKeys))
	}
	b.exec(fmt.Sprintf(`DELETE FROM step_names WHERE NOT EXISTS (SELECT 1 FROM jobs
		WHERE jobs.id >= step_names.id - step_names.id %% %d AND jobs.id < step_names.id - step_names.id %% %[1]d + %[1]d)`, int64(1)<<(stepBits+nameJobBits)))
	clear(b.lastBlock)
}

// A span is a range of keys, ends included.
type span struct {
	first, last int64
	// stepsNamed says that a step in it may fit the search's patterns although its job does not.
	stepsNamed bool
	// loose says that only the summaries speak for a name in it, so tighten may narrow it.
	loose bool
}

// spans returns, newest first, the ranges of keys outside which no job fits the name, the period or the connectors.
func (q *search) spans(ctx context.Context) ([]span, error) {
	if q.connectors == nil && q.patterns == nil && q.Since.IsZero() && q.Until.IsZero() {
		return []span{{last: math.MaxInt64}}, nil
	}
	// Each of the two reads a name for every job, at worst.
	var blocks []visitedBlock
	var byStep map[int64]bool
	var both errgroup.Group
	both.Go(func() (err error) {
		byStep, err = q.blocksByStepName(ctx)
		return err
	})
	both.Go(func() (err error) {
		blocks, err = q.visitedBlocks(ctx)
		return err
	})
	if err := both.Wait(); err != nil {
		return nil, err
	}
	var spans []span
	for _, block := range blocks {
		stepsNamed := byStep[block.number]
		if !block.jobsNamed && !stepsNamed {
			continue
		}
		first := block.number << blockBits
		if n := len(spans); n > 0 && spans[n-1].first == first+blockKeys && spans[n-1].stepsNamed == stepsNamed {
			spans[n-1].first = first
		} else {
			spans = append(spans, span{first: first, last: first + blockKeys - 1, stepsNamed: stepsNamed, loose: q.patterns != nil})
		}
	}
	return spans, nil
}

type visitedBlock struct {
	number int64
	// jobsNamed says that a job in it may fit the search's patterns.
	jobsNamed bool
}

// visitedBlocks returns, newest first, the blocks that fit the period and the connectors.
func (q *search) visitedBlocks(ctx context.Context) (blocks []visitedBlock, _ error) {
	c := new(conditions)
	if q.connectors != nil {
		c.and(in(c, "connector", q.connectors))
	}
	visited := c.take()
	if !q.Since.IsZero() {
		c.and("latest >= " + c.values.add(timeColumn(q.Since)))
	}
	if !q.Until.IsZero() {
		c.and("earliest <= " + c.values.add(timeColumn(q.Until)))
	}
	inPeriod := c.take()
	// Words that are common may be in every block and yet in no one name, so for several the names are read here.
	literals, listed := q.literals(), `''`
	several := len(literals) > 1
	if several {
		listed = `names`
	}
	q.namesContain(c, literals[:min(len(literals), 1)])
	query := `SELECT block, earliest IS NULL, CASE WHEN ` + c.take() + ` THEN ` + listed + ` END
		FROM (SELECT DISTINCT block FROM visits WHERE ` + visited + `) AS visited
		LEFT JOIN blocks USING (block) WHERE earliest IS NULL OR (` + inPeriod + `) ORDER BY block DESC`
	err := q.query(ctx, query, c.values, func(rows *sql.Rows) error {
		var block visitedBlock
		var isOpen bool
		var names sql.NullString
		err := rows.Scan(&block.number, &isOpen, &names)
		block.jobsNamed = isOpen || names.Valid && (!several || oneNameHas(names.String, literals))
		blocks = append(blocks, block)
		return err
	})
	return blocks, err
}

package store

import (
	"bytes"
	"context"
	"database/sql"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// A connector that has a successor (see rules.Entry) hands over its rows a chunk at a time. Each chunk is
// whole in itself, so a handover that was cut off is simply begun again.

// arrivalRange returns bounds between which the hashes of a source's keys lie.
func arrivalRange(source flow.ConnectorID) (first, end []byte) {
	return sourcePrefix(source), append(sourcePrefix(source), bytes.Repeat([]byte{0xff}, 64)...)
}

// HandOverMemory moves what is remembered for one connector to its successor. Where both have a value of
// state or a key of an arrival, the successor's stays. Of items and destinations the other's are newer.
func (s *Store) HandOverMemory(ctx context.Context, from, successor flow.ConnectorID) error {
	for _, move := range []func(*batch) (moved int){
		func(b *batch) int { return b.moveArrivals(from, successor) },
		func(b *batch) int { return b.moveHashed("items", from, successor) },
		func(b *batch) int { return b.moveHashed("destinations", from, successor) },
		func(b *batch) int { return b.moveWaits(from, successor) },
	} {
		if err := s.whileMoving(ctx, move); err != nil {
			return err
		}
	}
	return s.write(ctx, func(b *batch) error {
		b.passCounter(from, successor)
		b.exec(`UPDATE quota SET connector = $2 WHERE connector = $1`, string(from), string(successor))
		b.exec(`UPDATE state SET connector = $2 WHERE connector = $1 AND name NOT LIKE $3
			AND name NOT IN (SELECT name FROM state WHERE connector = $2)`, string(from), string(successor), conditionPrefix+"%")
		b.exec(`DELETE FROM state WHERE connector = $1 AND name NOT LIKE $2`, string(from), conditionPrefix+"%")
		return nil
	})
}

// HandOverWork moves a connector's jobs, and its steps that wait or have failed, to its successor.
func (s *Store) HandOverWork(ctx context.Context, from, successor flow.ConnectorID) error {
	if err := s.whileMoving(ctx, func(b *batch) int { return b.moveGroups(from, successor) }); err != nil {
		return err
	}
	for _, state := range []record.StepState{record.Failed, record.AwaitingAck, record.Retrying, record.Queued, record.Batched} {
		if err := s.whileMoving(ctx, func(b *batch) int { return b.moveSteps(from, successor, state) }); err != nil {
			return err
		}
	}
	err := s.write(ctx, func(b *batch) error {
		b.exec(`DELETE FROM counters WHERE name = $1`, string(from))
		return nil
	})
	if err != nil {
		return err
	}
	var blocks []int64
	err = s.readers.each(ctx, `SELECT block FROM visits WHERE connector = $1 AND EXISTS (SELECT 1 FROM tallies WHERE connector = $1 AND jobs > 0)`,
		args{string(from)}, collect(&blocks))
	for i := 0; i < len(blocks) && err == nil; i++ {
		err = s.write(ctx, func(b *batch) error {
			b.moveJobs(from, successor, blocks[i])
			return nil
		})
	}
	return err
}

func (s *Store) whileMoving(ctx context.Context, move func(*batch) (moved int)) (err error) {
	for moved := Chunk; moved >= Chunk && err == nil; {
		err = s.write(ctx, func(b *batch) error {
			b.flush()
			moved = move(b)
			return nil
		})
	}
	return err
}

func (b *batch) moveArrivals(from, successor flow.ConnectorID) int {
	b.mergeAllNow()
	first, end := arrivalRange(from)
	var hashes [][]byte
	b.each(`SELECT hash FROM arrivals WHERE hash > $1 AND hash < $2 LIMIT $3`, args{first, end, Chunk}, func(rows *sql.Rows) error {
		hashes = append(hashes, nil)
		return rows.Scan(&hashes[len(hashes)-1])
	})
	for _, hash := range hashes {
		moved := append(sourcePrefix(successor), hash[len(first):]...)
		b.exec(`UPDATE arrivals SET hash = $2 WHERE hash = $1 AND NOT EXISTS (SELECT 1 FROM arrivals WHERE hash = $2)`, hash, moved)
		b.exec(`DELETE FROM arrivals WHERE hash = $1`, hash)
	}
	clear(b.arrivals)
	return len(hashes)
}

// moveHashed serves the tables whose rows go by a connector and a hash.
func (b *batch) moveHashed(table string, from, successor flow.ConnectorID) int {
	chunk := `hash IN (SELECT hash FROM ` + table + ` WHERE connector = $1 ORDER BY hash LIMIT $3)`
	b.exec(`DELETE FROM `+table+` WHERE connector = $2 AND `+chunk, string(from), string(successor), Chunk)
	return int(b.changes(`UPDATE `+table+` SET connector = $2 WHERE connector = $1 AND `+chunk, string(from), string(successor), Chunk))
}

func (b *batch) moveSteps(from, successor flow.ConnectorID, state record.StepState) int {
	steps := b.findSteps(openSteps+`ORDER BY id LIMIT $3`, string(from), string(state), Chunk)
	for _, s := range steps {
		b.exec(`UPDATE steps SET connector = $2 WHERE id = $1`, s.key, string(successor))
		b.countersOf(from).Steps.Add(state, -1)
		b.countersOf(successor).Steps.Add(state, 1)
		s.address, s.ConnectorID = successor, successor
		b.visit(successor, s.key)
		b.touchStep(s)
	}
	return len(steps)
}

func (b *batch) moveJobs(from, successor flow.ConnectorID, block int64) {
	b.flush()
	keys := b.keys(`SELECT id FROM jobs WHERE id >= $1 AND id < $2 AND source || '' = $3`, block*blockKeys, (block+1)*blockKeys, string(from))
	for _, key := range keys {
		j := b.record(key)
		if j == nil {
			continue
		}
		j.Source = successor
		b.exec(`UPDATE jobs SET source = $2, body = $3 WHERE id = $1`, key, string(successor), encode(j))
		b.indexRef(j) // the successor may have had its key already
		b.countersOf(from).Jobs--
		b.countersOf(successor).Jobs++
		b.visit(successor, key)
	}
	b.news.FailedJobsChanged = append(b.news.FailedJobsChanged, JobChange{Source: successor})
}

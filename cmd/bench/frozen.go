package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/jackc/pgx/v5"
)

// frozenNode is the slowest answer of two nodes while a third is frozen at the worst moment: in a
// transaction that has written, and so holds its locks.
func frozenNode(t *trial) sample {
	return onPostgres(t, func(database string) sample {
		p := t.newPartner(randomMessages(kib), t.scaled(slowMessages), nil)
		anyone := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
		t.Cleanup(anyone.Close)
		ordered := chain("ordered", httpIn("/ordered"), httpOut(anyone.Listener.Addr().String())+", ordered: true")

		others := t.startNodes(2, t.delayedDatabase(database, farDatabase), flows(relayFlow(p)))
		frozen := t.startNodes(1, t.delayedDatabase(database, farDatabase), flows(relayFlow(p), ordered))[0]
		frozen.freezeInTransaction(database)

		answers := make([]time.Duration, len(p.seen))
		t.parallel(len(others)*relayConnections, len(answers), func(index int) func(int) error {
			c := t.dial(others[index%len(others)].listen)
			return func(number int) (err error) {
				answers[number] = timed(func() { err = c.post(relayPath, p.append(nil, number)) })
				return err
			}
		})
		p.wait()
		frozen.kill()
		for _, n := range others {
			n.finish("relay/out")
		}
		p.check()
		median, slowest := quantile(answers, 0.5), answers[len(answers)-1]
		return others[0].sample(slowest, len(answers)).withNote("the median is %s", duration(median.Seconds()))
	})
}

// freezeInTransaction keeps the node at work on its ordered flow, and stops it again and again until it is caught.
func (n *node) freezeInTransaction(database string) {
	t := n.t
	conn := try(pgx.Connect(t.ctx, database))(t)
	defer conn.Close(t.ctx)
	c := t.dial(n.listen)
	go func() {
		for c.post("/ordered", []byte("x")) == nil { //nolint:revive // until the node is killed
		}
	}()
	// The youngest node is this one. What it had sent has arrived after a round trip.
	const caught = `SELECT count(*) > 0 FROM pg_stat_activity WHERE state = 'idle in transaction' AND backend_xid IS NOT NULL
		AND application_name = (SELECT session FROM nodes ORDER BY seq DESC LIMIT 1)`
	t.until("a node to freeze inside a transaction", func() (inside bool) {
		t.sleep(5 * farDatabase)
		t.must(setFrozen(n.cmd.Process, true))
		t.sleep(2 * farDatabase)
		t.must(conn.QueryRow(t.ctx, caught).Scan(&inside))
		if !inside {
			t.must(setFrozen(n.cmd.Process, false))
		}
		return inside
	})
}

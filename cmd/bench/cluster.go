package main

import (
	"fmt"
	"net/url"
	"os/exec"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"

	"github.com/waybill-flow/waybill/flow/flowtest"
	"github.com/waybill-flow/waybill/flow/store/pgtest"
)

// onPostgres runs a side on a new cluster with default settings. Its syncs are the server's, so the
// sample has the server's commits in their place, and the size of its log.
func onPostgres(t *trial, run func(database string) sample) sample {
	database := pgtest.New(t).URL
	conn := try(pgx.Connect(t.ctx, database))(t)
	defer conn.Close(t.ctx)
	position := func() (commits, log float64) {
		t.must(conn.QueryRow(t.ctx, `SELECT txid_current()::float8, (pg_current_wal_lsn() - '0/0')::float8`).Scan(&commits, &log))
		return commits, log
	}
	commitsBefore, logBefore := position()
	got := run(database)
	commits, log := position()
	got.syncs = new((commits - commitsBefore) / float64(got.messages))
	if got.note != "" {
		return got
	}
	return got.withNote("syncs are commits; %s of WAL a message", humanize.IBytes(uint64((log-logBefore)/float64(got.messages))))
}

func river(t *trial) sample {
	binary := t.peer("river")
	return onPostgres(t, func(database string) sample {
		return peerRelay(t, 2*slowMessages, func(listen, url string) *exec.Cmd { return t.command(binary, listen, url, database) })
	})
}

// farDatabase is the round trip to a database in another data centre.
const farDatabase = 10 * time.Millisecond

// delayedDatabase returns the URL of a database by way of a link with that round trip.
func (t *trial) delayedDatabase(database string, roundTrip time.Duration) string {
	if roundTrip == 0 {
		return database
	}
	u := try(url.Parse(database))(t)
	link := flowtest.NewProxy(t, u.Host)
	link.Delay(roundTrip / 2)
	u.Host = link.Addr
	return u.String()
}

func (t *trial) startNodes(count int, database, flows string) (nodes []*node) {
	text := fmt.Sprintf("store: %q\npayloads: %q\n%s", database, t.folder("payloads"), flows)
	line := t.name
	for i := range count {
		t.name = fmt.Sprint(line, ".", i+1) // a profile for each
		nodes = append(nodes, t.newNode("", text).serve())
	}
	return nodes
}

// cluster relays through so many nodes, each with senders and messages of its own. The memory is the first node's.
func cluster(count, messagesEach int, roundTrip time.Duration) func(*trial) sample {
	return func(t *trial) sample {
		return onPostgres(t, func(database string) sample {
			p := t.newPartner(randomMessages(kib), t.scaled(count*messagesEach), nil)
			nodes := t.startNodes(count, t.delayedDatabase(database, roundTrip), flows(relayFlow(p)))
			var addrs []string
			for _, n := range nodes {
				addrs = append(addrs, n.listen)
			}
			took := p.relayed(count*relayConnections, addrs...)
			for _, n := range nodes {
				n.finish("relay/out")
			}
			p.check()
			return nodes[0].sample(took, len(p.seen))
		})
	}
}

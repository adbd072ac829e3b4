package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/rules"
)

// Lease is how long a node counts as alive after its last renewal. A lease that has run out can never
// be renewed: the node must join again, as a new one.
const Lease = 8 * time.Second

// ErrLapsed means that this node's lease has run out. It can write nothing until it joins again.
var ErrLapsed = errors.New("this node's lease has run out")

// A Node is one running engine on a shared store.
type Node struct {
	// ID is new each time that a node joins. Name stays.
	ID     string    `json:"id" cbor:"-"`
	Name   string    `json:"name" cbor:"1,keyasint"`
	Joined time.Time `json:"joined" cbor:"2,keyasint"`
	// Digest is that of its flow file, and Connectors are those that it has enabled.
	Digest     string         `json:"digest" cbor:"3,keyasint"`
	Connectors []flow.Address `json:"-" cbor:"4,keyasint"`
	// Polled are those of them that it would poll.
	Polled rules.Polled `json:"-" cbor:"10,keyasint,omitempty"`
	// Settings has a digest for each of them but the sources.
	Settings map[flow.ConnectorID]string `json:"-" cbor:"11,keyasint,omitempty"`
	Seen     time.Time                   `json:"seen" cbor:"-"`
	Alive    bool                        `json:"alive" cbor:"-"`
	// Self marks the node that is asking.
	Self bool `json:"self" cbor:"-"`

	seq     int64
	session string
}

type membership struct {
	seq              int64
	id, presence     string
	lapsed, hasPeers atomic.Bool
}

func nodeID(name string, seq int64) string { return fmt.Sprintf("%s#%d", name, seq) }

// JoinedSince says that n is the node with that ID, or joined after it.
func (n Node) JoinedSince(id string) bool {
	seq, _ := strconv.ParseInt(id[strings.LastIndexByte(id, '#')+1:], 10, 64)
	return n.seq >= seq
}

var leaseHolds = fmt.Sprintf("seen > %s - %d", postgresNow, Lease)

// Shared says that other nodes may use the store too. The rest of this file is only for such a store.
func (s *Store) Shared() bool { return s.cluster != nil }

func (s *Store) membership() *membership {
	if s.cluster == nil {
		return nil
	}
	return s.cluster.member.Load()
}

func (s *Store) nodeID() string {
	if m := s.membership(); m != nil {
		return m.id
	}
	return ""
}

// holdsLease is the condition that the node $1 is alive. It asks for the session $2 too, since a database that went
// back gives out a seq again.
var holdsLease = `EXISTS (SELECT FROM nodes WHERE seq = $1 AND session = $2 AND ` + leaseHolds + `)`

// Join makes this process a node, behind all that are there. From then on its writes need its lease.
func (s *Store) Join(ctx context.Context, n Node) error {
	db := s.cluster
	m := new(membership)
	m.hasPeers.Store(true)
	n.Joined, n.session = s.Now(), db.session
	m.presence = n.presenceFile()
	if err := s.showPresence(n); err != nil {
		return err
	}
	// Taking the write lock makes the order of seq the order in which others see the nodes.
	err := db.pool.QueryRowContext(ctx, `WITH taken AS (`+takeWriteLock+` RETURNING n)
		INSERT INTO nodes (seen, session, body) SELECT `+postgresNow+`, $1, $2 FROM taken RETURNING seq`, db.session, encode(n)).Scan(&m.seq)
	if err != nil {
		s.files.Remove(m.presence)
		return err
	}
	m.id = nodeID(n.Name, m.seq)
	if isFirst := db.member.Swap(m) == nil; isFirst {
		if err := s.checkPresence(ctx, n.Name); err != nil {
			return errors.Join(err, s.Leave(ctx))
		}
	}
	return s.Refresh(ctx)
}

// Renew extends the lease, and stores the node anew unless it is nil. It returns ErrLapsed if that is too late.
func (s *Store) Renew(ctx context.Context, n *Node) error {
	m := s.membership()
	var body []byte
	if n != nil {
		body = encode(n)
	}
	err := s.cluster.timed(ctx, `UPDATE nodes SET seen = `+postgresNow+`, body = coalesce($2, body)
		WHERE seq = $1 AND session = $3 AND `+leaseHolds+` RETURNING seen`, args{m.seq, body, s.cluster.session})
	if errors.Is(err, sql.ErrNoRows) {
		m.lapsed.Store(true)
		return ErrLapsed
	}
	return err
}

// Leave ends the lease, so that the others take over at once.
func (s *Store) Leave(ctx context.Context) error {
	m := s.cluster.member.Swap(nil)
	if m == nil {
		return nil
	}
	_, err := s.cluster.pool.ExecContext(ctx, `DELETE FROM nodes WHERE seq = $1 AND session = $2`, m.seq, s.cluster.session)
	if err == nil {
		s.files.Remove(m.presence)
	}
	return errors.Join(err, s.Refresh(ctx))
}

// Nodes returns the nodes in the order in which they joined, with the dead ones that nobody has buried.
func (s *Store) Nodes(ctx context.Context) ([]Node, error) {
	if !s.Shared() {
		return nil, nil
	}
	m := s.membership()
	var nodes []Node
	peers := false
	err := s.readers.each(ctx, `SELECT seq, seen, `+leaseHolds+`, session, body FROM nodes ORDER BY seq`, nil, func(rows *sql.Rows) error {
		var n Node
		var seen int64
		err := rows.Scan(&n.seq, &seen, &n.Alive, &n.session, decoded{&n})
		n.ID, n.Seen, n.Self = nodeID(n.Name, n.seq), timeOf(seen), m != nil && n.seq == m.seq
		nodes, peers = append(nodes, n), peers || !n.Self
		return err
	})
	if m != nil && err == nil {
		m.hasPeers.Store(peers)
	}
	return nodes, err
}

// Bury removes a dead node and cuts its connections, in case it froze while it held the write lock. Of the
// nodes that try, one is told that it did.
func (s *Store) Bury(ctx context.Context, n Node) (buried bool, err error) {
	db := s.cluster
	_, err = db.pool.ExecContext(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE application_name = $1 AND usename = current_user AND $1 <> $2
		AND NOT EXISTS (SELECT FROM nodes WHERE session = $1 AND `+leaseHolds+`)`, n.session, db.session)
	if err != nil {
		return false, err
	}
	buried, err = s.readers.row(ctx, `DELETE FROM nodes WHERE seq = $1 AND NOT `+leaseHolds+` RETURNING seq`, args{n.seq}, new(int64))
	if buried {
		s.files.Remove(n.presenceFile())
	}
	return buried, err
}

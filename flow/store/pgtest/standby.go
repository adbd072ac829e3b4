package pgtest

import (
	"fmt"
	"testing"

	"github.com/waybill-flow/waybill/flow/flowtest"
)

// NewStandby starts a replica that ends with the test. Once it returns, every commit of s waits for the replica.
func (s *Server) NewStandby(t testing.TB) *Server {
	t.Helper()
	standby, err := start(s.bin, s.flags, "pg_basebackup", "--dbname", s.URL, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(standby.Close)
	for _, statement := range []string{`ALTER SYSTEM SET synchronous_standby_names = '*'`, `SELECT pg_reload_conf()`} {
		if err := Exec(s.URL, statement); err != nil {
			t.Fatal(err)
		}
	}
	flowtest.Eventually(t, "a synchronous standby", func() bool {
		return Exec(s.URL, `DO $$ BEGIN ASSERT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync'); END $$`) == nil
	})
	return standby
}

// Promote makes a standby the primary.
func (s *Server) Promote() error {
	return Exec(s.URL, `DO $$ BEGIN ASSERT pg_promote(); END $$`)
}

// Addr is the server's host and port.
func (s *Server) Addr() string { return fmt.Sprint("127.0.0.1:", s.port) }

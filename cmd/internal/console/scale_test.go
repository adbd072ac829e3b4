package console_test

import (
	"database/sql"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/store"
)

const million = 1_000_000

func benchmarkPages(b *testing.B, s *site, paths ...string) {
	c := s.as("olga")
	for _, path := range paths {
		b.Run(path, func(b *testing.B) {
			for b.Loop() {
				if page := c.get(path); page.StatusCode != http.StatusOK {
					b.Fatal(page.text())
				}
			}
		})
	}
}

// BenchmarkMillionJobs has one failed job, and then a million copies of one that succeeded.
func BenchmarkMillionJobs(b *testing.B) {
	s := newSite(b, smallFlows)
	s.failedJob("oldest.xml")
	s.mend()
	s.await(s.submit("invoices/outbox", "inv.xml", "x"), flow.StatusSucceeded)
	s.stop()
	db := must(sql.Open("sqlite", filepath.Join(s.Engine.Config().Site.Data, "waybill.db")))
	for table, columns := range map[string]string{
		"jobs": "source, name, ref, received, updated, status, body", "steps": "connector, name, item, state, due, class, ref, body",
	} {
		must(db.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
			INSERT INTO `+table+` (id, `+columns+`) SELECT id + i * $2, `+columns+`
			FROM (SELECT * FROM `+table+` ORDER BY id DESC LIMIT 1) CROSS JOIN n`, million, store.MaxSteps+1))
	}
	// Searches go by the store's summaries of each block of 1,024 jobs.
	const block = "id >> 36"
	must(db.Exec(`INSERT OR IGNORE INTO visits (connector, block) SELECT source, ` + block + ` FROM jobs UNION SELECT connector, ` + block + ` FROM steps`))
	must(db.Exec(`INSERT INTO blocks (block, earliest, latest, names)
		SELECT ` + block + `, min(received), max(received), string_agg(name, '/') FROM jobs GROUP BY 1 HAVING count(*) > 1000`))
	if err := db.Close(); err != nil {
		b.Fatal(err)
	}
	s.startAgain()
	benchmarkPages(b, s, "/", "/flows", "/jobs", "/jobs?status=failed", "/jobs?status=retrying", "/jobs?status=succeeded",
		"/jobs?connector=acme", "/jobs?connector=patient", "/jobs?ref=none", "/jobs?since=1h", "/jobs?until=1h", "/jobs?name=inv", "/jobs?name=oldest")
}

func BenchmarkMillionSteps(b *testing.B) {
	s := newSite(b, smallFlows)
	_ = s.Engine.Pause(b.Context(), "invoices/acme", "test")
	job := s.submit("invoices/rows", "rows.txt", strings.Repeat("x\n", million))
	queued := func() int { return must(s.Engine.Store().Summary(b.Context(), job)).Counts[flow.Queued] }
	for seen := 1; seen < million; seen = queued() {
		s.eventually("more steps", func() bool { return queued() >= min(seen+million/10, million) })
	}
	benchmarkPages(b, s, "/", "/jobs?status=running", "/flows/invoices/acme", "/jobs/"+job, "/jobs/"+job+"?status=succeeded")
}

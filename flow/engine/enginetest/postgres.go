package enginetest

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/waybill-flow/waybill/flow/store/pgtest"
)

// processes is how many share a rerun. Each spends most of its time waiting for the database.
const processes = 3

// RerunOnPostgreSQL reruns the package's tests that fit a pattern, with their stores on PostgreSQL.
func RerunOnPostgreSQL(t *testing.T, pattern string, flags ...string) {
	t.Helper()
	if os.Getenv(PostgresVariable) != "" {
		t.Skip("this is that run")
	}
	list, err := exec.CommandContext(t.Context(), os.Args[0], "-test.list", pattern).Output()
	if err != nil || len(list) == 0 {
		t.Fatalf("no test fits %s: %v", pattern, err)
	}
	var shares [processes][]string
	for i, name := range strings.Fields(string(list)) {
		shares[i%processes] = append(shares[i%processes], name)
	}
	env := append(os.Environ(), PostgresVariable+"="+pgtest.New(t).URL)
	var running sync.WaitGroup
	for _, share := range shares {
		own := []string{"-test.run", "^(" + strings.Join(share, "|") + ")$", "-test.timeout", flag.Lookup("test.timeout").Value.String()}
		run := exec.CommandContext(t.Context(), os.Args[0], append(own, flags...)...)
		run.Env = env
		running.Go(func() {
			if out, err := run.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
	running.Wait()
}

// RerunAllOnPostgreSQL is RerunOnPostgreSQL for every test, unless this is a short run.
func RerunAllOnPostgreSQL(t *testing.T, flags ...string) {
	t.Helper()
	if testing.Short() {
		t.Skip("this is a short run")
	}
	RerunOnPostgreSQL(t, "^Test", flags...)
}

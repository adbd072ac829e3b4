// Package flowtest is the kit for testing connectors: in-memory stand-ins for the engine, helpers
// for real partners on loopback, and the conformance suite.
package flowtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// patience is how long a test waits for what should happen at once, on a machine that may be busy.
var patience = 30 * time.Second

// Program returns the path of an outside program. If it is missing the test is skipped, or fails
// when CI=true.
func Program(t testing.TB, name string) string {
	t.Helper()
	versions, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name)
	slices.Reverse(versions)
	for _, candidate := range append([]string{name, "/usr/sbin/" + name}, versions...) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed, and CI must run this test", name)
	}
	t.Skipf("%s is not installed", name)
	return ""
}

// Eventually waits until done returns true, and fails the test if it never does.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

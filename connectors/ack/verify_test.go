package ack_test

import (
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"testing"
)

func TestVerifyAuditsTheKeys(t *testing.T) {
	r := start(t, "")
	if r.URL != "" {
		t.Skip("it damages a file of SQLite")
	}
	job := r.send("a")
	r.sound()
	files, err := filepath.Glob(filepath.Join(r.Dir, "*", "waybill.db"))
	if err != nil || len(files) != 1 {
		t.Fatal(files, err)
	}
	db, err := sql.Open("sqlite", files[0])
	if err != nil {
		t.Fatal(err)
	}
	_, err = db.Exec(`UPDATE waits SET step = step + 1000`)
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	audit, err := r.Store().Verify(t.Context())
	if err != nil || len(audit.Faults) != 2 || !strings.Contains(audit.Faults[0], "is gone") || !strings.Contains(audit.Faults[1], r.step(job, "wait").ID) {
		t.Errorf("verify found %q, %v", audit.Faults, err)
	}
}

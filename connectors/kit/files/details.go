package files

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/plumbing/display"
)

const (
	detailsEnding = ".error.txt"
	// detailsHead is how much of a details file is read to find its job, whose line is the second.
	detailsHead = 16 << 10
)

// detailsLine indents further lines of a value, so none can pass for a line of our own.
func detailsLine(label, value string) string {
	return fmt.Sprintf("%-10s%s\n", label, strings.ReplaceAll(value, "\n", "\n          "))
}

// describe returns the text of a job's details file.
func (t *errorFolderPass) describe(job flow.SourceJob, c *errorCopy) string {
	var text strings.Builder
	line := func(label, format string, args ...any) {
		text.WriteString(detailsLine(label, fmt.Sprintf(format, args...)))
	}
	line("File", "%s", display.Name(job.Name))
	line("Job", "%s", job.ID)
	line("Source", "%s", t.env.Address)
	line("Received", "%s", job.Received.UTC().Format(time.RFC3339))
	line("Failed", "%s", job.Updated.UTC().Format(time.RFC3339))
	for _, throw := range job.Throws {
		text.WriteString("\n")
		if throw.Attempts == 0 {
			line("At", "%s", throw.Connector)
		} else {
			line("At", "%s, after %s", throw.Connector, flow.Plural(throw.Attempts, "attempt"))
		}
		line("Cause", "%s (%s)", display.Prose(throw.Cause), throw.Class)
		if advice := throw.Advice().String(); advice != "" {
			line("Fix", "%s", display.Prose(advice))
		}
		if throw.Unknown {
			line("Arrived?", "if the partner has it: waybill confirm %s", throw.Step)
		}
	}
	text.WriteString("\n")
	switch why := whyNoRequeue(job); {
	case !t.requeue.Enabled:
	case why != "":
		line("Requeue", "no: %s", why)
	case c.Retries >= t.requeue.MaxRetries:
		line("Requeue", "%d of %d retries used; the file stays", c.Retries, t.requeue.MaxRetries)
	default:
		line("Requeue", "%d of %d retries used", c.Retries, t.requeue.MaxRetries)
	}
	if t.requeue.Enabled {
		line("To mend", "edit the file where it is and leave this one beside it, and it is sent as a new job")
		if job.PartlyDelivered {
			line("Note", "part of this file has been delivered. An item that you leave as it is does\nnot go again where it has arrived; a whole file waits for your retry where it has.\nIf you change or delete a delivered item, new ones may wait too.\nAn item that you delete is dropped, even if it has not gone out.\nIf you move the file back to where it came from, all of it can go again")
		}
	}
	line("To retry", "waybill retry %s", job.ID)
	line("To drop", "waybill cancel %s", job.ID)
	return text.String()
}

var detailsStart = regexp.MustCompile(`^(?:\x{feff})?File {6}.*\nJob {7}[0-9a-f-]{36}\r?\nSource {4}`)

// isDetails says that a download is a details file, as when all of an error folder is moved back.
func (d *download) isDetails(name string) (bool, error) {
	if !strings.HasSuffix(name, detailsEnding) {
		return false, nil
	}
	r, err := d.Open()
	if err != nil {
		return false, err
	}
	defer r.Close()
	head, err := io.ReadAll(io.LimitReader(r, detailsHead))
	return detailsStart.Match(head), err
}

func shortSum(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:8]
}

// An owner is whom a details file names. It is the only evidence of whose the file beside it is.
type owner int

const (
	nobody owner = iota // there is no details file
	thisJob
	another
)

func (t *errorFolderPass) ownerOf(ctx context.Context, job string, c *errorCopy) (owner, error) {
	e, err := t.fs.Stat(ctx, c.details())
	if errors.Is(err, fs.ErrNotExist) {
		return nobody, nil
	}
	if err != nil || e.Kind != File {
		return another, err
	}
	r, err := t.fs.Open(ctx, c.details(), e.Size)
	if errors.Is(err, fs.ErrPermission) { // we may read our own
		return another, nil
	}
	if err != nil {
		return another, err
	}
	defer r.Close()
	head, err := io.ReadAll(io.LimitReader(r, detailsHead))
	// Without its line end, which an editor may have changed.
	jobLine := "\n" + strings.TrimSpace(detailsLine("Job", job))
	if err != nil || !bytes.Contains(head, []byte(jobLine)) {
		return another, err
	}
	return thisJob, nil
}

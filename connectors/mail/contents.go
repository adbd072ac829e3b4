package mail

import (
	"crypto/sha256"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/connectors/mail/internal/attachment"
	"github.com/waybill-flow/waybill/flow"
)

// contents is what a reading of a mail has found.
type contents struct {
	attachment.Contents
	// wanted counts the attachments that include takes, and unwanted names the others.
	wanted   int
	unwanted []string
	// digests are of the wanted attachments, leaving out the notes that stand for detached ones.
	digests []string
	// damage is why the mail could not be read to its end, or nil.
	damage error
	// fingerprint is of the envelope and the attachments' bytes. So it stays when a mail is moved, or
	// copied to another server that adds to its header or encodes it anew.
	fingerprint string
}

// readMail passes each wanted attachment to keep, which reads it to its end. Its error is keep's own.
func (r *receiver) readMail(m mail, body io.Reader, keep func(flow.File) error) (contents, error) {
	var c contents
	var keepErr error
	whole := sha256.New()
	fmt.Fprintf(whole, "%q %q %q %d", m.messageID, m.from, m.subject, m.date.Unix())
	c.Contents, c.damage = attachment.Walk(body, func(f attachment.File) error {
		sum := sha256.New()
		content := &watchedReader{r: io.TeeReader(f.Body, sum)}
		var err error
		wanted := r.filter.wantsFile(f.Name) || r.filter.wantsFile(f.NameWithEnding())
		if wanted {
			c.wanted++
			err = keep(flow.File{Name: f.Name, Header: m.header(f.Type, m.arrived), Body: content, Modified: m.arrived})
		} else {
			c.unwanted = append(c.unwanted, f.Name)
			err = discard(flow.File{Body: content})
		}
		if content.err != nil {
			return fmt.Errorf("in %s: %w", f.Name, content.err)
		}
		whole.Write(sum.Sum(nil))
		if wanted && !f.Detached {
			c.digests = append(c.digests, shortDigest(sum.Sum(nil)))
		}
		keepErr = err
		return err
	})
	c.fingerprint = shortDigest(whole.Sum(nil))
	return c, keepErr
}

func discard(f flow.File) error {
	_, err := io.Copy(io.Discard, f.Body)
	return err
}

// A watchedReader remembers its failure, so that it can be told from a failure of whoever reads it.
type watchedReader struct {
	r   io.Reader
	err error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.r.Read(p)
	if err != nil && err != io.EOF {
		w.err = err
	}
	return n, err
}

// leftOut names the attachments that include does not take.
func (c contents) leftOut() flow.Left {
	return flow.Left{Count: len(c.unwanted), Names: c.unwanted[:min(len(c.unwanted), maxNamed)]}
}

// noteLeftOut says in the header of a wanted attachment which others were not.
func (c contents) noteLeftOut(f flow.File) {
	if len(c.unwanted) > 0 {
		f.Header["Mail-Left-Out"] = oneLine(c.leftOut().String())
	}
}

// sealed says why part of the mail cannot be looked into, or returns nil.
func (c contents) sealed(m mail) *flow.Failure {
	switch {
	case c.WinMail:
		return flow.Fail(flow.Rejected, "the mail %s has a winmail.dat, which only Outlook can open", m).
			WithHint("Ask the sender to send it again as HTML or plain text, not as Rich Text.")
	case c.Encrypted:
		return flow.Fail(flow.Rejected, "the mail %s has an encrypted part, which Waybill cannot open", m).
			WithHint("Ask the sender to send it again unencrypted, or to attach a file that is encrypted for pgp.decrypt.")
	case slices.ContainsFunc(c.unwanted, isOutlookMail):
		return flow.Fail(flow.Rejected, "the mail %s has another mail attached as a .msg file, which only Outlook can open", m).
			WithHint("If files in it are needed, ask the sender to attach them directly.")
	case c.BareMail:
		return flow.Fail(flow.Rejected, "the mail %s has another mail attached, which holds no file, and whose text Waybill does not take", m).
			WithHint("If that text is needed, ask the sender to attach it as a file.")
	}
	return nil
}

func isOutlookMail(name string) bool { return strings.EqualFold(path.Ext(name), ".msg") }

// refusal says why the mail's attachments cannot go on, or returns nil.
func (c contents) refusal(m mail) *flow.Failure {
	const stays = "It stays in the mailbox. "
	switch {
	case c.damage != nil:
		return flow.Fail(flow.Rejected, "the mail %s is damaged: %w", m, c.damage).
			WithHint(stays + "Ask the sender to send it again, and cancel this job.")
	case c.wanted > 0:
		return nil
	case c.WinMail, c.Encrypted, c.BareMail && len(c.unwanted) == 0:
		f := c.sealed(m)
		return f.WithHint("%s%s Then cancel this job.", stays, f.Hint)
	case len(c.unwanted) > 0:
		return flow.Fail(flow.Rejected, "the mail %s has no attachment that include takes, only %s", m, c.leftOut()).
			WithHint(stays + "Cancel this job if nothing in it is wanted. Otherwise add to include and reload.").ThenRetry()
	}
	logos := ""
	if c.Logos > 0 {
		logos = ", only " + flow.Plural(c.Logos, "small picture") + " in its text"
	}
	return flow.Fail(flow.Rejected, "the mail %s has no attachment%s", m, logos).
		WithHint(stays + "Read it, ask the sender for the file if one is missing, and cancel this job.")
}

// isPlain says that the mail was read whole and has nothing that is wanted.
func (c contents) isPlain() bool {
	return c.wanted == 0 && c.damage == nil && !c.WinMail && !c.Encrypted
}

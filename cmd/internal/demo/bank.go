package demo

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

// bookingInterval is the time between the bank's looks at its folder.
const bookingInterval = 500 * time.Millisecond

// bank is a partner that takes payments from a shared folder, and leaves a status file for each.
type bank struct {
	*narrator
	root *os.Root
	// booked has the names of the payments that it has answered.
	booked map[string]bool
}

func (p *partners) startBank() error {
	root, err := p.folder("bank")
	if err != nil {
		return err
	}
	if err := errors.Join(root.Mkdir("in", 0o700), root.Mkdir("out", 0o700)); err != nil {
		return err
	}
	b := &bank{narrator: p.narrator, root: root, booked: map[string]bool{}}
	go func() {
		for !errors.Is(b.book(), fs.ErrClosed) {
			time.Sleep(bookingInterval)
		}
	}()
	return nil
}

func (b *bank) book() error {
	files, err := fs.ReadDir(b.root.FS(), "in")
	if err != nil {
		return err
	}
	for _, file := range files {
		name := file.Name()
		if b.booked[name] || strings.HasPrefix(name, ".") { // which is still being written
			continue
		}
		payment := strings.TrimSuffix(name, path.Ext(name))
		status, _ := json.Marshal(map[string]string{"payment": payment, "status": "booked"})
		if err := b.root.WriteFile("out/status-"+payment+".json", status, 0o600); err != nil {
			return err
		}
		b.booked[name] = true
		b.say("Bank", "books %s, and leaves a status file: %s", name, status)
	}
	return nil
}

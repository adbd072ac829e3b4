package folder

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"golang.org/x/sys/windows"
)

// claiming keeps this process from seeing one of its own claims half made.
var claiming sync.Mutex

// namedEvents are objects of the system, each of which lasts while any process has it open.
type namedEvents []windows.Handle

// claimName opens an event for the name, and one for its owner. If only the first was there, it is another's.
func claimName(name, owner string) (io.Closer, error) {
	claiming.Lock()
	defer claiming.Unlock()
	name = strings.ToLower(name)
	var events namedEvents
	ours, ownErr := events.open(owner + " " + name)
	claimed, err := events.open(name)
	err = errors.Join(ownErr, err)
	if claimed && !ours {
		err = errClaimed
	}
	if err != nil {
		events.close()
		return nil, err
	}
	return events, nil
}

func (e *namedEvents) open(name string) (existed bool, _ error) {
	global := fmt.Sprintf(`Global\waybill-%x`, sha256.Sum256([]byte(name)))
	event, err := windows.CreateEvent(nil, 0, 0, windows.StringToUTF16Ptr(global))
	if event != 0 {
		*e = append(*e, event)
	}
	// That of another account may not be opened.
	if errors.Is(err, windows.ERROR_ALREADY_EXISTS) || errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		return true, nil
	}
	return false, err
}

func (e namedEvents) Close() error {
	claiming.Lock()
	defer claiming.Unlock()
	e.close()
	return nil
}

func (e namedEvents) close() {
	for _, event := range e {
		_ = windows.CloseHandle(event)
	}
}

// Windows cannot lock a folder.
func lockFolder(_, _ string) (io.Closer, error) { return nil, errors.ErrUnsupported }

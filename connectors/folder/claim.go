package folder

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/waybill-flow/waybill/flow"
)

var errClaimed = errors.New("claimed by another owner")

// A claim keeps Waybills with other stores from taking the files of a source's folder. Sources and nodes
// that share a store share the claim, since their own rules decide between them. The system ends a claim
// with its process, and no file is left in the folder.
//
// It has two parts. A name on this machine stays claimed from the first pass on. The folder itself is
// locked only during a pass, since that keeps it from being unmounted; other containers see that lock too.
type claim struct {
	owner string
	// refused stays set. An owner that ends may have stored files that it has not yet deleted, and sends them when it is back.
	refused atomic.Bool

	// mu guards the rest, since a pass that hangs may outlast its connector. name is what held has claimed.
	mu    sync.Mutex
	name  string
	held  io.Closer
	ended bool
}

// during runs a pass, unless the folder is another's. Where the system allows no claim, it runs without.
func (c *claim) during(dir string, pass func() error) error {
	if c.refused.Load() || errors.Is(c.renew(resolve(dir, mostLinks)), errClaimed) {
		c.refused.Store(true)
		return claimedByAnother(dir)
	}
	lock, err := lockFolder(dir, c.owner)
	if errors.Is(err, errClaimed) {
		c.refused.Store(true)
		c.end()
		return claimedByAnother(dir)
	}
	if err == nil {
		defer lock.Close()
	}
	return pass()
}

func claimedByAnother(dir string) error {
	return flow.Fail(flow.Denied, "another Waybill, with a store of its own, has been taking the files of %s, so this one takes none", dir).
		WithHint("Put both sources in one flow file, or run both as nodes on one PostgreSQL store. To have this one take over, stop the other cleanly and restart this one.")
}

// renew claims the folder that is now at dir, which is a real path.
func (c *claim) renew(dir string) error {
	f, err := lstat(nil, dir)
	if err != nil {
		return err
	}
	name := fmt.Sprint(f.device, f.inode, " ", dir)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended || c.held != nil && name == c.name {
		return nil
	}
	c.release()
	held, err := claimName(name, c.owner)
	if err == nil {
		c.name, c.held = name, held
	}
	return err
}

func (c *claim) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	c.release()
}

func (c *claim) release() {
	if c.held != nil {
		c.held.Close()
		c.held = nil
	}
}

package folder

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-flow/waybill/connectors/kit/files"
	"github.com/waybill-flow/waybill/flow"
)

const (
	pageNames = 512
	// pagesAtOnce are described side by side, since each name costs a system call, and on a share a round trip.
	pagesAtOnce = 4
)

func (d *disk) List(ctx context.Context, dir string) ([]files.Entry, error) {
	return listWhole(ctx, d, dir)
}

func listWhole(ctx context.Context, pager files.PageLister, dir string) ([]files.Entry, error) {
	var entries []files.Entry
	if err := pager.ListPages(ctx, dir, func(page []files.Entry) { entries = append(entries, page...) }); err != nil {
		return nil, err
	}
	return entries, nil
}

// ListPages implements files.PageLister.
func (d *disk) ListPages(ctx context.Context, dir string, found func([]files.Entry)) error {
	if filepath.FromSlash(dir) == d.root {
		defer func(began time.Time) { d.listTime.Store(int64(time.Since(began))) }(time.Now())
	}
	folder, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	var telling sync.Mutex
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(pagesAtOnce)
	for stopped.Err() == nil {
		names, err := folder.Readdirnames(pageNames)
		if err == io.EOF {
			return group.Wait()
		} else if err != nil {
			return cmp.Or(group.Wait(), err)
		}
		group.Go(func() error {
			page, err := d.describe(folder, dir, names)
			flow.Progress(ctx)
			telling.Lock()
			defer telling.Unlock()
			found(page)
			return err
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// describe leaves out the names that have gone meanwhile.
func (d *disk) describe(folder *os.File, dir string, names []string) ([]files.Entry, error) {
	page := make([]files.Entry, 0, len(names))
	for _, name := range names {
		f, err := lstat(folder, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if e := d.entry(dir, name, f); !sweep(dir, e) {
			page = append(page, e)
		}
	}
	return page, nil
}

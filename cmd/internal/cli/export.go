package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/flow"
)

type exported struct {
	api.StoredFile
	Path string `json:"path"`
}

func (a *app) exportCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "export ID",
		Short: "Write out the payloads and receipts of a job or a step",
		Long: `Write the file that arrived into a folder. Payloads that differ from it, and
partners' receipts, go into a subfolder for each connector. So do the
signed message that an AS2 partner sent, our receipt for it, and a mail that
was deleted.

Nothing is overwritten: a name that is taken gets a number.`,
		Example: `  waybill export 019b7d4e-52a1-7c3e-8000-000004000000
  waybill export 019b7d4e-52a1-7c3e-8000-000004000000 --out evidence`,
		Args:              takes(false, anID),
		ValidArgsFunction: a.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			e := &exporter{dir: cmp.Or(out, safeName(args[0])), files: []exported{}, taken: map[string]int{}}
			err := a.withClient(cmd.Context(), reading, func(c *api.Client) error { return e.all(cmd.Context(), c, args[0]) })
			if err == nil && len(e.files) == 0 {
				return fmt.Errorf("%s has no payload and no receipt, since %s", args[0], a.whyNoPayload(cmd.Context(), args[0]))
			} else if len(e.files) > 0 {
				a.report(e.files, func() {
					t := a.table("")
					for _, f := range e.files {
						t.row(f.Kind, flow.Size(f.Size), f.Path)
					}
					t.end()
				})
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&out, "out", "o", "", "the `FOLDER` to write into (default: one named after the ID)")
	_ = cmd.MarkFlagDirname("out")
	return a.reports(cmd)
}

func (a *app) whyNoPayload(ctx context.Context, id string) string {
	job, err := call(ctx, a, reading, api.GetJob, api.JobQuery{ID: id, Paging: api.Paging{Limit: 1}})
	if err == nil && job.PayloadsRemoved {
		return "retention has removed its files; its record is kept, and waybill deliveries gives their checksums"
	}
	return "its file was never read"
}

type exporter struct {
	dir   string
	files []exported
	// taken counts the tries at each name, so that a million items of one name cost a million tries.
	taken map[string]int
}

func (e *exporter) all(ctx context.Context, c *api.Client, id string) error {
	type content struct{ name, sum string }
	seen := map[content]bool{}
	for query := (api.JobQuery{ID: id, Paging: api.Paging{Limit: api.MaxLimit}}); ; {
		page, err := api.ListFiles.Call(ctx, c, query)
		if err != nil {
			return err
		}
		for _, f := range page.Files {
			if key := (content{f.Name, f.SHA256}); !seen[key] || f.Kind == api.Receipt {
				seen[key] = true
				if err := e.write(ctx, c, f); err != nil {
					return fmt.Errorf("cannot export %s: %w", flow.Line(f.Name), err)
				}
			}
		}
		query.After = page.More
		if page.More == "" {
			return nil
		}
	}
}

func (e *exporter) write(ctx context.Context, c *api.Client, f api.StoredFile) error {
	download, err := api.GetFile.Call(ctx, c, f.FileQuery)
	if err != nil {
		return err
	}
	defer download.Body.Close()
	dir := e.dir
	if f.Kind != api.Original {
		dir = filepath.Join(dir, safeName(f.Connector.Name()))
	}
	file, err := e.create(dir, safeName(f.Name))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, download.Body)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the stored bytes are damaged, or the engine stopped")
	}
	err = errors.Join(err, file.Close())
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	e.files = append(e.files, exported{f, file.Name()})
	return nil
}

func (e *exporter) create(dir, name string) (*os.File, error) {
	// The original may have the very name of a connector.
	if info, err := os.Stat(dir); err == nil && !info.IsDir() && dir != e.dir {
		dir += ".d"
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for wanted, ext := filepath.Join(dir, name), filepath.Ext(name); ; {
		path := wanted
		e.taken[wanted]++
		if e.taken[wanted] > 1 {
			path = fmt.Sprintf("%s (%d)%s", strings.TrimSuffix(wanted, ext), e.taken[wanted], ext)
		}
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); !errors.Is(err, fs.ErrExist) {
			return file, err
		}
	}
}

// safeName makes a name from outside into one plain, visible file name on any system.
func safeName(name string) string {
	const longest = 200
	name = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || r == unicode.ReplacementChar || strings.ContainsRune(`/\:*?"<>|`, r) {
			return '_'
		}
		return r
	}, name)
	if len(name) > longest {
		name = strings.ToValidUTF8(name[:longest/2]+"~"+name[len(name)-longest/2:], "")
	}
	name = strings.TrimRight(name, ". ")
	if name == "" || name[0] == '.' || name[0] == '-' || !filepath.IsLocal(name) {
		name = "_" + name
	}
	return name
}

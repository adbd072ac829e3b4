// Package demo runs the example flow file against partners of its own, and tells what happens.
package demo

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"

	"github.com/waybill-flow/waybill/cmd/internal/server"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/notify"
)

//go:generate cp ../../../flows.example.yaml .
//go:embed flows.example.yaml
var example string

// A demo is the engine, its partners and the narrator that prints what both do.
type demo struct {
	dir      string
	server   *server.Server
	partners *partners
	*narrator
}

// Run plays every scene, and fails if one does not go as told. Unless once is set, it then goes on
// telling what happens until ctx ends.
func Run(ctx context.Context, out io.Writer, types []flow.Type, once bool) (err error) {
	d := &demo{narrator: newNarrator(out)}
	d.dir, err = os.MkdirTemp("", "waybill-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(d.dir)
	d.partners = &partners{dir: d.dir, narrator: d.narrator, variables: map[string]string{}}
	defer d.partners.close()
	if err := d.partners.start(); err != nil {
		return fmt.Errorf("cannot start the partners: %w", err)
	}
	if err := d.open(ctx, types); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.server.Close()) }()
	if err := d.server.Start(ctx); err != nil {
		return err
	}

	d.introduce()
	for i, s := range scenes {
		d.printf("\n%d. %s\n", i+1, s.title)
		if err := d.play(ctx, s); err != nil && ctx.Err() != nil && !once {
			return nil
		} else if err != nil {
			return fmt.Errorf("scene %d did not go as it should: %w", i+1, err)
		}
	}
	d.printf("\nFive files were delivered, and the sixth is kept until somebody retries it. None was lost.\n")
	if once {
		d.printf("To play with it yourself, leave out --once. To write a flow of your own: waybill init\n")
		return nil
	}
	d.partners.acme.readOnly.Store(false)
	d.invite()
	err = d.follow(ctx, func() bool { return false })
	if ctx.Err() == nil {
		return err
	}
	d.printf("\nThe demo has ended. To write a flow of your own: waybill init\n")
	return nil
}

var variable = regexp.MustCompile(`\$\{(\w+):-[^}]*\}`)

// open writes the example with its variables filled in, so that it reads the same in any shell, and
// no variable of the user's can point the demo at a real partner.
func (d *demo) open(ctx context.Context, types []flow.Type) error {
	text := variable.ReplaceAllStringFunc(example, func(use string) string {
		return cmp.Or(d.partners.variables[variable.FindStringSubmatch(use)[1]], use)
	})
	path := filepath.Join(d.dir, "flows.yaml")
	err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Mkdir(filepath.Join(d.dir, "failed"), 0o700))
	for _, s := range scenes {
		err = errors.Join(err, os.MkdirAll(d.outbox(s.flow), 0o700))
	}
	if err != nil {
		return err
	}
	cfg, _, err := service.Load(path, types)
	if err != nil {
		return err
	}
	d.server, err = server.Open(ctx, cfg, service.Options{Types: types})
	if err == nil {
		d.store = d.server.Engine.Store()
	}
	return err
}

func (d *demo) outbox(flowName string) string { return filepath.Join(d.dir, "outbox", flowName) }

func (d *demo) introduce() {
	v := d.partners.variables
	d.printf(`Waybill is running flows.example.yaml against four real servers and a shared folder on this machine:

  invoices   folder -> Acme   SFTP                   127.0.0.1:%s
  orders     folder -> Bolt   HTTP, with acks        127.0.0.1:%s
  shipments  folder -> Cargo  AS2, with async MDNs   127.0.0.1:%s
  payments   folder -> Bank   status files           partners/bank
  mail                        SMTP                   127.0.0.1:%s
`, v["ACME_PORT"], v["BOLT_PORT"], v["CARGO_PORT"], v["SMTP_PORT"])
}

func (d *demo) invite() {
	d.printf("\nYour turn: the demo runs on, and Acme has mended its permissions. For an hour, this link logs you in to the console:\n\n  %s\n", d.server.LoginURL())
	d.printf("\nOr, in another terminal:\n\n  cd %s\n", notify.ShellWord(d.dir))
	// After `go run` there is no waybill on the path.
	self, err := os.Executable()
	if found, _ := exec.LookPath("waybill"); err == nil && found != self {
		if runtime.GOOS == "windows" {
			d.printf("  doskey waybill=%s $*\n", notify.ShellWord(self))
		} else {
			d.printf("  alias waybill='%s'\n", self)
		}
	}
	d.printf(`  waybill status
  waybill jobs
  waybill show %s
  waybill retry --status failed          # delivers the sixth file, and tells the admin
  echo hello > outbox/invoices/mine.txt  # or into another folder of outbox/

What the partners get is in partners/. Ctrl-C ends the demo and removes the whole folder.

`, d.latest.ID)
}

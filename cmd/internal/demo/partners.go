package demo

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/waybill-flow/waybill/connectors/as2/as2test"
	"github.com/waybill-flow/waybill/connectors/as2/certs"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

// partners are the servers that the example delivers to. Each listens on loopback alone.
type partners struct {
	dir string
	*narrator
	// variables are the values that the example leaves open.
	variables map[string]string
	closers   []io.Closer

	acme  acme
	bolt  bolt
	cargo as2test.Partner
	// mdnLost makes Cargo lose the MDN of the next new message.
	mdnLost atomic.Bool
}

func (p *partners) start() error {
	// The engine's links must name its ports before it listens, so they are chosen here.
	for _, variable := range []string{"PARTNER_PORT", "CONSOLE_PORT"} {
		socket, err := p.reserve(variable)
		if err != nil {
			return err
		}
		defer socket.Close()
	}
	return errors.Join(p.startMail(), p.startAcme(), p.startBolt(), p.startCargo(), p.startBank())
}

func (p *partners) close() {
	for _, c := range p.closers {
		_ = c.Close()
	}
}

// listen opens a free port, and makes it the value of a variable.
func (p *partners) listen(variable string) (net.Listener, error) { return p.listenOn(0, variable) }

// reserve is listen for a port that is let go and opened again. It lies below those that systems
// hand out by themselves, so that no other program is given it in between.
func (p *partners) reserve(variable string) (socket net.Listener, err error) {
	for range 100 {
		socket, err = p.listenOn(20000+rand.IntN(10000), variable)
		if err == nil {
			break
		}
	}
	return socket, err
}

func (p *partners) listenOn(port int, variable string) (net.Listener, error) {
	socket, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err == nil {
		p.variables[variable] = strconv.Itoa(socket.Addr().(*net.TCPAddr).Port)
		p.closers = append(p.closers, socket)
	}
	return socket, err
}

func (p *partners) serveHTTP(variable string, handler http.Handler) error {
	socket, err := p.listen(variable)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	p.closers = append(p.closers, server)
	go func() { _ = server.Serve(socket) }()
	return nil
}

// folder makes the place where a partner keeps what it gets, and cannot write outside of.
func (p *partners) folder(name string) (*os.Root, error) {
	dir := filepath.Join(p.dir, "partners", name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err == nil {
		p.closers = append(p.closers, root)
	}
	return root, err
}

func (p *partners) startMail() error {
	server, err := smtptest.Start(smtptest.Options{OnMail: p.hearMail})
	if err == nil {
		p.variables["SMTP_PORT"], p.closers = strconv.Itoa(server.Port()), append(p.closers, server)
	}
	return err
}

func (p *partners) startCargo() error {
	us, errUs := as2test.NewParty("US")
	cargo, errCargo := as2test.NewParty("CARGO")
	root, err := p.folder("cargo")
	if err := errors.Join(errUs, errCargo, err); err != nil {
		return err
	}
	if err := errors.Join(certs.Save(us.Identity, filepath.Join(p.dir, "us")), certs.Save(cargo.Identity, filepath.Join(p.dir, "cargo"))); err != nil {
		return err
	}
	p.variables["AS2_PROFILE"] = "certificates"
	p.cargo.Local, p.cargo.Remote = cargo, us
	p.cargo.Deliver = func(f as2test.File) error {
		if f.Repeat {
			p.say("Cargo", "knows this Message-ID, keeps no second copy, and sends the MDN again")
			return nil
		}
		p.say("Cargo", "decrypts %s, verifies its signature, and stores it", f.Name)
		if p.mdnLost.Swap(false) {
			p.cargo.LoseMDNs(1)
			p.say("Cargo", "loses the MDN")
		}
		return root.WriteFile(filepath.Base(f.Name), f.Data, 0o600)
	}
	return p.serveHTTP("CARGO_PORT", &p.cargo)
}

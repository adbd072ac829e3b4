package main

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"

	"github.com/waybill-flow/waybill/connectors/as2/as2test"
	"github.com/waybill-flow/waybill/connectors/as2/certs"
)

// as2Parties returns both sides, and the keys that name them in a connector.
func (t *trial) as2Parties() (us, them as2test.Party, keys string) {
	us, them = try(as2test.NewParty("us"))(t), try(as2test.NewParty("them"))(t)
	t.must(certs.Save(us.Identity, filepath.Join(t.dir, "us")))
	t.must(certs.Save(them.Identity, filepath.Join(t.dir, "them")))
	return us, them, "local: {id: us, certificate: us.crt, key: us.key}, partner: {id: them, certificate: them.crt}"
}

// as2Receive times the receiver alone: messages are packed before, and MDNs and payloads are checked
// after, while the target is paused in between.
func as2Receive(messages int) func(*trial) sample {
	return func(t *trial) sample {
		type exchange struct {
			request   *as2test.Request
			wire, mdn []byte
			header    http.Header
		}
		us, them, keys := t.as2Parties()
		all := make([]exchange, t.scaled(messages))
		p := t.newPartner(randomMessages(4*kib), len(all), nil)
		n := emptyStore(t, chain("as2", "type: as2.receive, "+keys, httpOut(p.addr))).serve()
		t.start(n.command("pause", "as2/out")).wait()
		batch{files: len(all)}.each(t, func(i int) (err error) {
			message := as2test.Message{From: them, To: us, Name: fmt.Sprint(i, ".bin"), Content: bytes.NewReader(p.append(nil, i))}
			var wire bytes.Buffer
			all[i].request, err = as2test.NewRequest(t.ctx, "http://"+n.listen+"/as2", message)
			if err == nil {
				err = all[i].request.Write(&wire)
			}
			all[i].wire = wire.Bytes()
			return err
		})
		took := timed(func() {
			t.parallel(relayConnections, len(all), func(int) func(int) error {
				c := t.dial(n.listen)
				return func(i int) (err error) {
					all[i].header, all[i].mdn, err = c.exchange(all[i].wire)
					return err
				}
			})
		})
		got := n.sample(took, len(all))
		t.start(n.command("resume", "as2/out")).wait()
		for _, x := range all {
			t.must(x.request.Check(x.header, bytes.NewReader(x.mdn)))
		}
		p.wait()
		n.finish("as2/out")
		p.check()
		return got
	}
}

// twoRSAOperations is the least that a receiver does for a message, on every processor.
func twoRSAOperations(t *trial) sample {
	key, hash := try(rsa.GenerateKey(rand.Reader, certs.DefaultBits))(t), sha256.Sum256(nil)
	messages := t.scaled(1000)
	took := timed(func() {
		t.parallel(runtime.NumCPU(), 2*messages, func(int) func(int) error {
			return func(int) error {
				_, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, hash[:])
				return err
			}
		})
	})
	return sample{seconds: took.Seconds(), messages: messages}
}

// as2In is the time from the start of one large post until its file is in a folder.
func as2In(size int) func(*trial) sample {
	return transfer{batch: batch{1, size}}.by(func(s preparedTransfer) sample {
		t := s.t
		us, them, keys := t.as2Parties()
		n := emptyStore(t, chain("as2", "type: as2.receive, "+keys, folderOut(s.to))).serve()
		file := try(os.Open(filepath.Join(s.from, s.name(0))))(t)
		defer file.Close()
		message := as2test.Message{From: them, To: us, Name: s.name(0), Content: io.NewSectionReader(file, 0, int64(s.size))}
		request := try(as2test.NewRequest(t.ctx, "http://"+n.listen+"/as2", message))(t)
		took := timed(func() {
			answer, err := http.DefaultClient.Do(request.Request)
			t.must(err)
			defer answer.Body.Close()
			t.must(request.Check(answer.Header, answer.Body))
			n.finish("as2/out")
		})
		return n.sample(took, 1)
	})
}

// as2Out is a whole `run --once` that sends one large file.
func as2Out(size int) func(*trial) sample {
	return func(t *trial) sample {
		us, them, keys := t.as2Parties()
		file, from, listener := batch{1, size}.scaledTo(t), t.folder("from"), t.listen()
		file.write(t, from)
		want := digest(file.content(0))
		var right, all atomic.Int64
		server := http.Server{Handler: &as2test.Partner{Local: them, Remote: us, Discard: true, Deliver: func(f as2test.File) error {
			all.Add(1)
			if bytes.Equal(f.SHA256[:], want) {
				right.Add(1)
			}
			return nil
		}}}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		target := fmt.Sprintf("type: as2.send, url: \"http://%s/\", %s", listener.Addr(), keys)
		got := emptyStore(t, chain("as2", t.settledIn(from), target)).launch("run", "--once").sampleToExit(1)
		if all.Load() != 1 || right.Load() != 1 {
			t.Fatalf("the partner got %d files, %d with the right bytes", all.Load(), right.Load())
		}
		return got
	}
}

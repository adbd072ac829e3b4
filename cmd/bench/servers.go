package main

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/waybill-flow/waybill/connectors/ftp/ftptest"
	"github.com/waybill-flow/waybill/flow/plumbing/s3client/s3test"
)

// uploads has OpenSSH's client put files into sftp.server, and notes how long it takes with its own server.
func uploads(files int) func(*trial) sample {
	return transfer{batch{files, 4 * kib}, upload, 0}.by(func(s preparedTransfer) sample {
		t := s.t
		own := s.sftpBatch(t.folder("own"), "-oUserKnownHostsFile="+s.server.KnownHosts).wait().took
		key := try(ssh.ParsePrivateKey(try(os.ReadFile(s.server.KeyFile))(t)))(t)
		addr := t.freeAddr()
		n := emptyStore(t, chain("files", fmt.Sprintf("type: sftp.server, listen: %s, users: [{username: %q, authorized_keys: [%q]}]",
			addr, s.server.User, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key.PublicKey())))), folderOut(s.to))).serve()
		t.awaitListener(n.process, addr)
		s.port = int(netip.MustParseAddrPort(addr).Port())
		took := s.sftpBatch("/", "-oUserKnownHostsFile="+filepath.Join(t.dir, "known_hosts"), "-oStrictHostKeyChecking=accept-new").wait().took
		n.finish("files/out")
		return n.sample(took, s.files).withNote("to OpenSSH's server, which syncs none: %s", duration(own.Seconds()))
	})
}

// sendAndFetch sends files to a server in one run, and fetches them in another. serve returns the lines of
// YAML that reach the server.
func sendAndFetch(protocol string, serve func(*trial) (lines, sourceKeys string)) func(files int) func(*trial) sample {
	return func(files int) func(*trial) sample {
		return transfer{batch: batch{files, 4 * kib}}.by(func(s preparedTransfer) sample {
			lines, sourceKeys := serve(s.t)
			keys := strings.ReplaceAll(lines, "\n", ", ") + "path: box"
			run := func(source, target string) sample {
				return emptyStore(s.t, chain("files", source, target)).launch("run", "--once").sampleToExit(s.files)
			}
			there := run(s.t.settledIn(s.from), "type: "+protocol+".send, "+keys)
			both := run("type: "+protocol+".receive, after: delete, "+keys+sourceKeys, folderOut(s.to))
			both.seconds, both.peak = both.seconds+there.seconds, max(both.peak, there.peak)
			return both.withNote("%s of it to send", duration(there.seconds))
		})
	}
}

func ftpServer(t *trial) (lines, sourceKeys string) {
	root := t.folder("ftp")
	t.must(os.Mkdir(filepath.Join(root, "box"), 0o700))
	server := ftptest.New(t, root, "")
	return server.SettingsAt(server.Port), unsettled
}

var s3Warming sync.Once

func s3Server(t *trial) (lines, sourceKeys string) {
	bucket := s3test.New(t)
	s3Warming.Do(func() { t.sleep(time.Duration(t.scaled(15_000)) * time.Millisecond) }) // a new server holds up some writes
	return bucket.Settings(), ""
}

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

// filesPerClient is how many files each of OpenSSH's clients puts into a server.
const filesPerClient = 500

// uploads has so many of OpenSSH's clients put files into sftp.server.
func uploads(clients, files int) func(*trial) sample {
	return transfer{batch{clients * files, 4 * kib}, upload, 0}.by(func(s preparedTransfer) sample {
		t := s.t
		key := try(ssh.ParsePrivateKey(try(os.ReadFile(s.server.KeyFile))(t)))(t)
		addr := t.freeAddr()
		n := emptyStore(t, chain("files", fmt.Sprintf("type: sftp.server, listen: %s, users: [{username: %q, authorized_keys: [%q]}]",
			addr, s.server.User, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key.PublicKey())))), folderOut(s.to))).serve()
		t.awaitListener(n.process, addr)
		t.awaitGreeting(addr)
		s.port = int(netip.MustParseAddrPort(addr).Port())
		took := s.sftpClients(clients, "/", "-oUserKnownHostsFile="+filepath.Join(t.dir, "known_hosts"), "-oStrictHostKeyChecking=accept-new")
		n.finish("files/out")
		return n.sample(took, s.files)
	})
}

// awaitGreeting returns once a new server has made its host keys, as OpenSSH's has before it starts.
func (t *trial) awaitGreeting(addr string) {
	c := t.dial(addr)
	defer c.Close()
	try(c.reader.ReadString('\n'))(t)
}

// uploadsToOpenSSH has the same clients put the files into their own server.
func uploadsToOpenSSH(clients int, flags ...string) func(*trial) sample {
	return transfer{batch{clients * filesPerClient, 4 * kib}, upload, 0}.by(func(s preparedTransfer) sample {
		took := s.sftpClients(clients, s.to, append(flags, "-oUserKnownHostsFile="+s.server.KnownHosts)...)
		return sample{seconds: took.Seconds(), messages: s.files}
	})
}

// besideOpenSSH compares sftp.server with OpenSSH's, which syncs a file only if the client asks.
func besideOpenSSH(clients int, goal target) []side {
	return []side{
		by("Waybill", uploads(clients, filesPerClient)),
		by("OpenSSH's server, with `sftp -f`", uploadsToOpenSSH(clients, "-f"), goal),
		by("OpenSSH's server, syncing none", uploadsToOpenSSH(clients)),
	}
}

// sftpClients shares the files out, and is the time from the first client's start to the last one's exit.
func (s preparedTransfer) sftpClients(clients int, dir string, flags ...string) time.Duration {
	clients = min(clients, s.files)
	return timed(func() {
		var started []*process
		for client := range clients {
			started = append(started, s.sftpBatch(client*s.files/clients, (client+1)*s.files/clients, dir, flags...))
		}
		for _, p := range started {
			p.wait()
		}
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

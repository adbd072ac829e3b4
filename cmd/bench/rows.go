package main

import "time"

// A row is one kind of work, done by several sides. The others are compared with the first.
type row struct {
	name, work string
	unit       unit
	sides      []side
}

type side struct {
	name    string
	run     func(*trial) sample
	targets []target
	// once marks a side that takes too long to repeat.
	once bool
	// shareOfBare is a peer's usual rate over the bare relay's. It stands in for a peer that cannot be had.
	shareOfBare float64
}

func by(name string, run func(*trial) sample, targets ...target) side {
	return side{name: name, run: run, targets: targets}
}

func (s side) runOnce() side {
	s.once = true
	return s
}

func (s side) withShareOfBare(shareOfBare float64) side {
	s.shareOfBare = shareOfBare
	return s
}

// tenfold is the same work at a usual size and at ten times that.
func tenfold(usual, large string, size int, run func(size int) func(*trial) sample, targets ...target) []side {
	return []side{by(usual, run(size), targets...), by(large, run(10*size), append(targets, linear)...).runOnce()}
}

const bareName = "bare `net/http`"

func rows() []row {
	const (
		us         = "Waybill"
		usUnsynced = "Waybill, `sync: false`"
		noSync     = ", sync: false"
		wan        = 50 * time.Millisecond
	)
	var (
		byDefault = runOnce("")
		unsynced  = runOnce(noSync)
		small     = transfer{batch{2000, 4 * kib}, upload, 0}
		farUp     = transfer{batch{300, 4 * kib}, upload, wan}
		farDown   = transfer{batch{300, 4 * kib}, download, wan}
		large     = transfer{batch{1, gib}, upload, 0}
		farLarge  = transfer{batch{1, 100 * mib}, upload, wan}
		many      = transfer{batch{100_000, 4 * kib}, local, 0}
		kept      = transfer{batch{200_000, kib}, local, 0}
		tenth     = transfer{batch{10_000, 4 * kib}, local, 0}
	)
	return []row{
		{"relay", "HTTP → HTTP, 1 KiB, 64 connections", perSecond, []side{
			by(us, relay(emptyStore)),
			by("Bento, SQLite buffer", benthos("bento", "{sqlite: {path: buffer.db}}", slowMessages), faster(8)).withShareOfBare(0.052),
			by("River", river, faster(5)).withShareOfBare(0.13),
			by("Benthos, no buffer", benthos("benthos", "{none: {}}", relayMessages), faster(1)).withShareOfBare(0.53),
			by(bareName, bare),
			by("Waybill, with random keys", keyed(relay(emptyStore)), keepsShare(0.85)),
		}},
		{"relay-stored", "the same with a million jobs stored", perSecond, []side{
			by(us, relay(millionStored), peakWithin(150*mib)), by("an empty store", relay(emptyStore), faster(0.75)),
		}},
		{"relay-waiting", "the same with a million steps waiting", perSecond, []side{
			by(us, relay(millionWaiting), peakWithin(150*mib)), by("an empty store", relay(emptyStore), faster(0.75)),
		}},
		{"relay-answers", "the same with a million waiting for answers", perSecond, []side{
			by(us, relay(millionAwaiting), peakWithin(150*mib)), by("an empty store", relay(emptyStore), faster(0.9)),
		}},
		{"match", "HTTP → `ack.match`, answers of 1 KiB, 64 connections", perSecond, []side{
			by(us, matching), by("the relay", relay(emptyStore), faster(0.5)),
		}},
		{"set", "the relay of 1 KiB of JSON, with two headers and a ref from it", perSecond, addsAtMostHalf(setKeys)},
		{"transform", "the relay of 1 KiB of JSON, written anew from its fields", perSecond, addsAtMostHalf(transformKeys)},
		{"pickup", "a file renamed into a watched folder, until the partner has it", elapsed, []side{by(us, pickup, within(50*time.Millisecond))}},
		{"sftp-small", "folder → SFTP, 2,000 × 4 KiB", elapsed, []side{
			by(us, small.by(byDefault)), by("OpenSSH `sftp -f`", small.by(openSSH), faster(2)),
		}},
		{"sftp-small-unsynced", "the same without syncs at the server", elapsed, []side{
			by(usUnsynced, small.by(unsynced)), by("rclone", small.by(rclone), faster(3)),
		}},
		{"sftp-far-up", "300 × 4 KiB up, 50 ms round trip", elapsed, []side{
			by(usUnsynced, farUp.by(unsynced)), by("rclone", farUp.by(rclone), faster(10)).runOnce(),
		}},
		{"sftp-far-down", "300 × 4 KiB down, 50 ms round trip", elapsed, []side{
			by("Waybill, `settle: 0s`", farDown.by(byDefault)), by("rclone", farDown.by(rclone), faster(10)).runOnce(),
		}},
		{"sftp-large", "folder → SFTP, 1 GiB", elapsed, []side{
			by(us, large.by(byDefault), peakWithin(80*mib)), by("OpenSSH `sftp -f`", large.by(openSSH), faster(1.2)),
		}},
		{"sftp-large-unsynced", "the same without syncs at the server", elapsed, []side{
			by(usUnsynced, large.by(unsynced), peakWithin(80*mib)), by("rclone", large.by(rclone), faster(0.9)),
		}},
		{"sftp-far-large", "100 MiB up, 50 ms round trip", elapsed, []side{
			by(usUnsynced, farLarge.by(unsynced)), by("rclone", farLarge.by(rclone), faster(1)),
		}},
		{"sftp-striped", "the same with `stripes: 8`", elapsed, []side{
			by(usUnsynced, farLarge.by(runOnce(noSync+", stripes: 8"))), by("rclone", farLarge.by(rclone), faster(2.5)).runOnce(),
		}},
		{"folder", "folder → folder, 100,000 × 4 KiB", perSecond, []side{
			by(us, many.by(byDefault)).runOnce(), by("a copy that syncs each of 10,000 files", tenth.by(syncedCopy), faster(2.5)).runOnce(),
			by("rclone, which syncs none", many.by(rclone)).runOnce(),
		}},
		{"latency", "one message through an idle engine, 202 to partner", elapsed, []side{by(us, latency, within(5*time.Millisecond))}},
		{"timers", "99% of retries start within, with a million waiting", elapsed, []side{by(us, timers, within(50*time.Millisecond))}},
		{"restart", "start to ready, with a million waiting", elapsed, []side{by(us, restart, within(time.Second))}},
		{"commands", "commands, with a million jobs stored", uncompared, []side{
			command("jobs", "succeeded"), command("status", "relay/out"), command("show "+oldJob, "succeeded"),
		}},
		{"console", "console pages, with a million jobs stored", uncompared, []side{
			page("/", "relay"), page("/flows/relay/out", "relay"), page("/jobs", "relay"), page("/jobs/"+oldJob, "relay"),
			page("/jobs?status=failed", "relay"),
		}},
		{"filters", "filters, with a million jobs stored", uncompared, []side{
			page("/api/v1/jobs?status=succeeded", `"succeeded"`), page("/api/v1/jobs?status=failed", `[]`),
			page("/api/v1/jobs?connector=out&before="+oldJob, `"jobs"`), page("/api/v1/jobs?class=denied", `[]`),
			page("/api/v1/jobs?ref=absent", `[]`), page("/api/v1/jobs?name=*absent*", `[]`),
			page("/api/v1/jobs?until=2020-01-01T00:00:00Z", `[]`),
		}},
		{"search", "searches and a report, with a million jobs stored", uncompared, searches(millionStored)},
		{"search-postgres", "the same on PostgreSQL", uncompared, searches(millionOnPostgres)},
		{"idle", "1,000 idle connectors, share of a core", cpuShare, []side{by(us, idle, belowShare(0.01)).runOnce()}},
		{"as2-receive", "AS2 receive, 4 KiB, signed MDN", perSecond, []side{
			by("Waybill, 1,000 messages", as2Receive(1000)), by("two RSA private operations", twoRSAOperations, faster(0.75)),
			by("Waybill, 10,000 messages", as2Receive(10_000), linear).runOnce(),
		}},
		{"as2-in", "AS2 → folder, one file", elapsed, tenfold("102 MiB", "1 GiB", gib/10, as2In, peakWithin(80*mib))},
		{"as2-out", "folder → AS2, one file", elapsed, tenfold("102 MiB", "1 GiB", gib/10, as2Out, peakWithin(80*mib))},
		{"split", "split a CSV file, and deliver each row", elapsed, tenfold("100,000 rows", "1,000,000 rows", 100_000, split)},
		{"retry", "bulk retry, until all are delivered", elapsed, tenfold("10,000 steps", "100,000 steps", 10_000, bulkRetry)},
		{"retention", "remove old jobs, under the relay's load", elapsed, tenfold("10,000 jobs", "100,000 jobs", 10_000, retention)},
		{"check", "`waybill check`", elapsed, tenfold("1,000 lines", "10,000 lines", 1000, check)},
		{"keep", "folder → folder with `after: keep`", elapsed, tenfold("20,000 files", "200,000 files", 20_000, keptFiles)},
		{"keep-pass", "one pass over 200,000 kept files, with nothing new", elapsed, []side{
			by(us, kept.by(passOverKept), within(time.Second), peakWithin(80*mib)).runOnce(),
		}},
		{"sftp-server", "OpenSSH `sftp` → `sftp.server` → folder, 500 × 4 KiB", elapsed, append(besideOpenSSH(1, faster(0.6)),
			by("Waybill, 5,000 files", uploads(1, 10*filesPerClient), linear).runOnce(),
		)},
		{"sftp-server-16", "the same from each of 16 clients at once", elapsed, besideOpenSSH(16, faster(1))},
		{"ftp", "folder → FTPS, and back, 4 KiB", elapsed, tenfold("200 files", "2,000 files", 200, sendAndFetch("ftp", ftpServer))},
		{"mail", "IMAP → folder, mails with 4 KiB attached", elapsed, tenfold("1,000 mails", "10,000 mails", 1000, smallMails)},
		{"mail-large", "IMAP → folder, one attachment", elapsed, tenfold("25 MiB", "250 MiB", 25*mib, largeMail, peakWithin(80*mib))},
		{"zip", "`zip` and `unzip`, one file", elapsed, tenfold("25 MiB", "250 MiB", 25*mib, oneFile(zipped), peakWithin(80*mib))},
		{"pgp", "`pgp.encrypt` and `pgp.decrypt`, one file", elapsed, tenfold("25 MiB", "250 MiB", 25*mib, oneFile(pgpRoundTrip), peakWithin(80*mib))},
		{"exec", "`exec` of `cat`, 4 KiB", elapsed, tenfold("200 files", "2,000 files", 200, smallFiles(piped))},
		{"branch", "`branch` on name and size, 4 KiB", elapsed, tenfold("1,000 files", "10,000 files", 1000, smallFiles(branched))},
		{"dedupe", "the relay with `dedupe`", perSecond, []side{by(us, deduplicated), by("without it", relay(emptyStore), faster(0.67))}},
		{"batch", "folder → one zip by `batch`, 1 KiB", elapsed, tenfold("10,000 files", "100,000 files", 10_000, oneArchive, peakWithin(100*mib))},
		{"edi-check", "folder → `edi.unwrap` of one 100 MB interchange, and its 997", elapsed, []side{
			by(us, checkInterchange, within(time.Second), peakWithin(100*mib)),
		}},
		{"edi-split", "`edi.unwrap` of 100,000 orders of 1 KB, and deliver each", perSecond, []side{
			by(us, splitOrders("type: edi.unwrap", writeInterchange)),
			by("`split` of the same orders as lines", splitOrders("type: split, format: lines", writeOrderLines), faster(1)),
		}},
		{"postgres", "the relay with random keys, one node on PostgreSQL", perSecond, []side{
			by(us, keyed(cluster(1, relayMessages, 0))), by("River", river, faster(3.5)).withShareOfBare(0.13), by(bareName, bare).runOnce(),
			by("Waybill, without keys", cluster(1, relayMessages, 0)),
		}},
		{"nodes", "the same with 64 connections to each node", perSecond, []side{
			by("three nodes", keyed(cluster(3, relayMessages/2, 0))), by("one node", keyed(cluster(1, relayMessages, 0)), faster(1)),
		}},
		{"nodes-far", "the same with a round trip of 10 ms to PostgreSQL", perSecond, []side{
			by("three nodes", keyed(cluster(3, relayMessages/2, farDatabase))),
			by("one node", keyed(cluster(1, relayMessages/2, farDatabase)), faster(2.5)),
		}},
		{"nodes-frozen", "the slowest answer of two of those, while the third is frozen in a transaction", elapsed, []side{
			by(us, keyed(frozenNode), within(time.Second)),
		}},
		// Last, since its server runs on to the end.
		{"s3", "folder → S3, and back, 4 KiB", elapsed, tenfold("200 files", "2,000 files", 200, sendAndFetch("s3", s3Server))},
	}
}

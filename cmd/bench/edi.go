package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// ediOrders is how many orders make an interchange of 100 MB.
const ediOrders = 100_000

const (
	ediHeaders = "ISA*00*          *00*          *ZZ*ACME           *ZZ*US             *300106*1700*U*00401*%09d*0*P*>~" +
		"GS*PO*ACME*US*20300106*1700*%[1]d*X*004010~"
	ediTrailers = "GE*%d*%d~IEA*1*%09[2]d~"
)

var ediLines = strings.Repeat("PO1*1*12*EA*19.90**VN*SKU-00417~PID*F****STEEL KETTLE~", 17) + "N1*ST*DEPOT NORTH~CTT*17~"

// appendEDIOrder appends an 850 of 1,000 bytes.
func appendEDIOrder(to []byte, number int) []byte {
	return fmt.Appendf(to, "ST*850*%09d~BEG*00*SA*%09[1]d*~%sSE*39*%09[1]d~", number, ediLines)
}

// unwrappedOrders are the orders of writeInterchange, each in the envelope that edi.unwrap gives it.
var unwrappedOrders = codec{
	append: func(to []byte, number int) []byte {
		return fmt.Appendf(appendEDIOrder(fmt.Appendf(to, ediHeaders, number+1), number), ediTrailers, 1, number+1)
	},
	number: func(body []byte) int {
		_, rest, _ := bytes.Cut(body, []byte("~ST*850*"))
		digits, _, _ := bytes.Cut(rest, []byte("~"))
		if number, err := strconv.Atoi(string(digits)); err == nil {
			return number
		}
		return -1
	},
}

// writeInterchange leaves errors to its writer, which must keep them.
func writeInterchange(w io.Writer, orders int) {
	fmt.Fprintf(w, ediHeaders, 905)
	for number := range orders {
		_, _ = w.Write(appendEDIOrder(nil, number))
	}
	fmt.Fprintf(w, ediTrailers, orders, 905)
}

// checkInterchange is a whole `waybill run --once` that takes an interchange in, checks it and writes its 997.
func checkInterchange(t *trial) sample {
	orders, from, to := t.scaled(ediOrders), t.folder("from"), t.folder("to")
	file := try(os.Create(filepath.Join(from, "orders.edi")))(t)
	buffered := bufio.NewWriter(file)
	writeInterchange(buffered, orders)
	t.must(buffered.Flush())
	t.must(file.Sync())
	t.must(file.Close())
	text := chain("files", t.settledIn(from), "type: edi.unwrap, split: none, acknowledge: reply", "type: discard") +
		"      reply: {" + folderOut(to) + "}\n"
	got := emptyStore(t, text).launch("run", "--once").sampleToExit(orders)
	answer := try(os.ReadFile(filepath.Join(to, "orders-997-000000001.edi")))(t)
	if !bytes.Contains(answer, fmt.Appendf(nil, "~AK9*A*%d*%[1]d*%[1]d~", orders)) {
		t.Fatalf("the 997 does not accept %d orders", orders)
	}
	return got
}

// splitOrders is the time from posting a file until the last of its orders is delivered.
func splitOrders(keys string, write func(io.Writer, int)) func(*trial) sample {
	return func(t *trial) sample {
		p := t.newPartner(unwrappedOrders, t.scaled(ediOrders), nil)
		n := emptyStore(t, chain("orders", httpIn("/orders")+", max_size: 1GiB", keys, httpOut(p.addr))).serve()
		var file bytes.Buffer
		write(&file, len(p.seen))
		took := timed(func() {
			n.postOrders(file.Bytes())
			p.wait()
		})
		n.finish("orders/out")
		p.check()
		return n.sample(took, len(p.seen))
	}
}

// writeOrderLines gives `split` the same items to deliver, one to a line.
func writeOrderLines(w io.Writer, orders int) {
	for number := range orders {
		_, _ = w.Write(append(unwrappedOrders.append(nil, number), '\n'))
	}
}

package batch_test

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/connectors/batch"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func build(t *testing.T, keys string) flow.Batcher {
	return flowtest.NewEnv(t).Build(t, batch.Connector, "wait: 1h\n"+strings.ReplaceAll(keys, ", ", "\n")).(flow.Batcher)
}

// pack also checks that the members' sizes cover the file, which is what max_size goes by.
func pack(t *testing.T, keys string, members ...flow.Message) []byte {
	t.Helper()
	b := build(t, keys)
	var size int64
	for _, m := range members {
		member, err := b.Admit(t.Context(), m)
		if err != nil {
			t.Fatal(err)
		}
		size += member.Size
	}
	var file []byte
	err := b.Pack(t.Context(), flow.Batch{Message: flowtest.Message("", nil), Members: func(yield func(flow.Message, error) bool) {
		for _, m := range members {
			if !yield(m, nil) {
				return
			}
		}
	}}, func(out flow.Output) (err error) {
		file, err = io.ReadAll(out.Body)
		return err
	})
	if err != nil || int64(len(file)) > size {
		t.Fatalf("packed %d bytes of members that count %d: %v", len(file), size, err)
	}
	return file
}

func TestTextFormats(t *testing.T) {
	const mark = "\xef\xbb\xbf"
	for _, c := range []struct {
		keys    string
		members []string
		want    string
	}{
		{"format: lines", []string{"a", "", mark + "b\nc\n", "d"}, "a\nb\nc\nd\n"},
		{"format: lines", []string{"a\r\nb", "c"}, "a\r\nb\r\nc\r\n"},
		{"format: json", []string{`{"z":1.10,"a":12345678901234567890}`, mark + `[1]`, `"x"`}, `[{"z":1.10,"a":12345678901234567890},` + "\n[1],\n\"x\"]\n"},
		{"format: lines", []string{"a\r\n\x1a", "\x1a", "b\x1ac\r", "d\x1a"}, "a\r\nb\x1ac\r\nd\r\n"},
		{"format: csv", []string{"a,b\n1,2\n\x1a", "a,b\n3,4\x1a"}, "a,b\n1,2\n3,4\n"},
		{"format: json", []string{"1"}, "[1]\n"},
		{"format: csv", []string{mark + "a,b\r\n1,2", mark + "\"a\",b\r\n\"3\n3\",007\r\n", "a,b"}, mark + "a,b\r\n1,2\r\n\"3\n3\",007\r\n"},
		{"format: csv", []string{"\"x,y\nz\";b\n1,5;\"2\"\n", "\"x,y\nz\";b\n3;4"}, "\"x,y\nz\";b\n1,5;\"2\"\n3;4\n"},
		{"format: csv, header: true", []string{"sku,10\na,1", "sku,10\nb,2"}, "sku,10\na,1\nb,2\n"},
		{"format: csv, header: false", []string{"Acme;100", "Bolt;19,90"}, "Acme;100\nBolt;19,90\n"},
		{"format: csv, header: false, delimiter: tab", []string{"1,,\t2", "3\t4"}, "1,,\t2\n3\t4\n"},
	} {
		var members []flow.Message
		for _, content := range c.members {
			members = append(members, flowtest.Message("a", []byte(content)))
		}
		if got := pack(t, c.keys, members...); string(got) != c.want {
			t.Errorf("%s: %q made %q, want %q", c.keys, c.members, got, c.want)
		}
	}
}

func TestBadMembersAreRejected(t *testing.T) {
	huge := `"` + strings.Repeat("x", 17<<20) + `"`
	for _, c := range []struct{ format, name, content, want string }{
		{"json", "a", "", "empty"},
		{"json", "a", `{"a":1`, "not valid JSON"},
		{"json", "a", `{"a":1,}`, "not valid JSON"},
		{"json", "a", `1, 2`, "not valid JSON"},
		{"json", "a", `{} {}`, "more than one value"},
		{"json", "a", `{}]`, "not valid JSON"},
		{"json", "a", "\"\xff\"", "not valid JSON"},
		{"json", "a", huge, "more than 16 MiB"},
		{"csv", "a", huge, "more than 16 MiB"},
		{"csv", "a", "a,b\n1\n", "line 2"},
		{"csv", "a", "a,b\n1,\"2\n", "not valid CSV"},
		{"csv", "a", "a,b\r1,2\r", "CR alone"},
		{"csv", "a", "acme;7;19,90\nbolt;8;5,00\n", "set header: false"},
		{"csv", "a", "DE0212030000,2030-03-01,1000\nDE8937040044,2030-03-02,25\n", "set header: false"},
		{"csv", "a", "DE0212030000,2030-03-01,1000\n", "set header: false"},
		{"csv", "a", "a,b\n1,2\na,b\n3,4\n", "line 3 repeats the header"},
		{"csv", "a", "\ufeffa,b\n1,2\n\ufeffa,b\n3,4\n", "line 3 repeats the header"},
		{"csv", "a", "sep=;\na;b\n1;2\n", "sep= line"},
		{"lines", "a", "\xff\xfea\x00", "UTF-16"},
		{"zip", "../a", "", "cannot be the name"},
		{"zip", "a\xff", "", "cannot be the name"},
	} {
		_, err := build(t, "format: "+c.format).Admit(t.Context(), flowtest.Message(c.name, []byte(c.content)))
		if f := flow.AsFailure(err); f == nil || f.Class != flow.Rejected || !strings.Contains(f.Cause, c.want) {
			t.Errorf("%s: %.20q gave %v, want %q", c.format, c.content, err, c.want)
		}
	}
}

func TestZipKeepsEveryMember(t *testing.T) {
	noise := make([]byte, 300_000)
	_, _ = rand.Read(noise)
	var members []flow.Message
	for i, name := range []string{"a.csv", "a (2).csv", "A.csv", "a.csv", "in/größe"} {
		members = append(members, flowtest.Message(name, noise[:i*i*i*i*1000]))
	}
	pack(t, "format: zip", members[0])
	file := pack(t, "format: zip", members...)
	archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for i, entry := range archive.File {
		names = append(names, entry.Name)
		content, _ := entry.Open()
		if got, err := io.ReadAll(content); err != nil || !bytes.Equal(got, noise[:members[i].Payload.Size()]) {
			t.Errorf("%s has %d bytes: %v", entry.Name, len(got), err)
		}
	}
	if want := []string{"a.csv", "a (2).csv", "A (3).csv", "a (4).csv", "in/größe"}; !slices.Equal(names, want) {
		t.Errorf("the entries are %q", names)
	}
}

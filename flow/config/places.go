package config

import (
	"cmp"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config/globs"
	"github.com/waybill-flow/waybill/flow/config/strict"
	"github.com/waybill-flow/waybill/flow/plumbing/localfile"
)

// A location is where a file or folder really is, however its path was spelled.
type location struct {
	server string
	// path has slashes.
	path string
}

// A usedFolder is a connector's folder at one location.
type usedFolder struct {
	flow.Folder
	owner    *connector
	at       location
	patterns globs.Set
	// guessed says that at is where the folder would be, seen from a login folder above it.
	guessed bool
	// order is the folder's place in the flow file.
	order int
}

func (f *usedFolder) isSource() bool { return f.Use == flow.FolderTaken || f.Use == flow.FolderRead }

// A folderIndex holds the connectors' folders by their locations.
type folderIndex struct {
	all        []*usedFolder
	byLocation map[location][]*usedFolder
	disk       resolver
}

func indexFolders(connectors []*connector) *folderIndex {
	x := &folderIndex{byLocation: map[location][]*usedFolder{}, disk: newResolver()}
	for _, c := range connectors {
		for _, folder := range c.Traits.Folders {
			f := usedFolder{Folder: folder, owner: c, patterns: globs.Parse(folder.Patterns), order: len(x.all)}
			for i, at := range x.locations(folder) {
				f.at, f.guessed = at, i > 0
				x.add(f)
			}
		}
	}
	return x
}

func (x *folderIndex) add(f usedFolder) {
	x.all = append(x.all, &f)
	x.byLocation[f.at] = append(x.byLocation[f.at], &f)
}

// locations returns where a folder is, and then where it may be. A server's login folder is not known
// without the network, so /home/acme/in may also be home/acme/in, acme/in or in.
func (x *folderIndex) locations(f flow.Folder) []location {
	if f.Server == "" {
		return []location{x.local(f.Path)}
	}
	// Letter case matters in a username, but not in a host's name.
	host := strings.LastIndex(f.Server, "@") + 1
	server := f.Server[:host] + strings.ToLower(f.Server[host:])
	all := []location{{server, f.Path}}
	for rest, more := strings.CutPrefix(f.Path, "/"); more; _, rest, more = strings.Cut(rest, "/") {
		all = append(all, location{server, path.Clean(rest)})
	}
	return all
}

func (x *folderIndex) local(file string) location {
	return location{path: filepath.ToSlash(x.disk.resolve(filepath.FromSlash(file), 0))}
}

// above yields the folders that are at a location or hold it, each with the location's name in it.
func (x *folderIndex) above(at location) iter.Seq2[*usedFolder, string] {
	return func(yield func(*usedFolder, string) bool) {
		for dir, name := range at.upwards() {
			for _, f := range x.byLocation[dir] {
				if !yield(f, name) {
					return
				}
			}
		}
	}
}

// upwards yields the location and each folder above it, with the location's name in that.
func (at location) upwards() iter.Seq2[location, string] {
	return func(yield func(location, string) bool) {
		name := "."
		for yield(at, name) {
			parent := path.Dir(at.path)
			if parent == at.path || path.Base(at.path) == ".." {
				return
			}
			name = path.Join(path.Base(at.path), name)
			at.path = parent
		}
	}
}

// A resolver gives each local file one path.
type resolver struct {
	resolved map[string]string
	// seen holds the files that exist by their times, so that few need be compared.
	seen map[int64][]seenFile
	// dead holds the paths that gave no answer, and those in them.
	dead map[string]bool
	// absent holds the paths that do not exist yet, by their upper case, on a system that ignores case.
	absent map[string]string
}

func newResolver() resolver {
	return resolver{resolved: map[string]string{}, seen: map[int64][]seenFile{}, dead: map[string]bool{}, absent: map[string]string{}}
}

type seenFile struct {
	path string
	info fs.FileInfo
}

// resolve follows links, even to what does not exist yet. A file that has been seen under another path,
// as through a second mount or in other letter case, keeps the first.
func (r resolver) resolve(file string, links int) string {
	const mostLinks = 40
	if known, ok := r.resolved[file]; ok {
		return known
	}
	if filepath.Dir(file) == file || links > mostLinks {
		return file
	}
	dir := r.resolve(filepath.Dir(file), links)
	actual := filepath.Join(dir, filepath.Base(file))
	switch found := r.look(actual); {
	case found.target != "":
		target := found.target
		if !filepath.IsAbs(target) {
			target = filepath.Join(dir, target)
		}
		actual = r.resolve(filepath.Clean(target), links+1)
	case found.info != nil:
		actual = r.firstPath(seenFile{found.spelling, found.info})
	case localfile.IgnoresCase:
		upper := strings.ToUpper(actual)
		r.absent[upper] = cmp.Or(r.absent[upper], actual)
		actual = r.absent[upper]
	}
	r.resolved[file] = actual
	return actual
}

// A sighting has the target of a link, the description of anything else, or neither.
type sighting struct {
	target string
	info   fs.FileInfo
	// spelling is the path as a listing would give it, which is what patterns are matched against.
	spelling string
}

func (r resolver) look(file string) sighting {
	if r.dead[filepath.Dir(file)] {
		r.dead[file] = true
		return sighting{}
	}
	found, answered := strict.Look(func() (found sighting) {
		found.target, _ = os.Readlink(file)
		if found.target == "" {
			found.info, _ = os.Stat(file)
			found.spelling = localfile.Spelling(file)
		}
		return found
	})
	r.dead[file] = !answered
	return found
}

func (r resolver) firstPath(file seenFile) string {
	at := file.info.ModTime().UnixNano()
	i := slices.IndexFunc(r.seen[at], func(other seenFile) bool { return os.SameFile(file.info, other.info) })
	if i >= 0 {
		return r.seen[at][i].path
	}
	r.seen[at] = append(r.seen[at], file)
	return file.path
}

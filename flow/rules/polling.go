package rules

import (
	"slices"
	"strings"

	"github.com/waybill-flow/waybill/flow"
)

// An Area is a folder from which a source takes files. Its cbor tags are the store's format.
type Area struct {
	// Path has forward slashes and none at its end. On another machine it begins with the server.
	Path string `cbor:"1,keyasint"`
	// Recursive says that the folders below it are meant too.
	Recursive bool `cbor:"2,keyasint,omitempty"`
}

// Polled is some polled sources, with the folders of each.
type Polled map[flow.ConnectorID][]Area

// Coverage notes which node polls which sources and folders. No two nodes may poll one source, and
// none a folder that another polls, whatever each calls its source.
type Coverage struct {
	sources map[flow.ConnectorID]string
	polled  Polled
	// folders, trees and above hold the node by a path: that of any folder, of a recursive one, and of each above a folder.
	folders, trees, above map[string]string
}

// NewCoverage returns one in which no node polls anything.
func NewCoverage() Coverage {
	return Coverage{map[flow.ConnectorID]string{}, Polled{}, map[string]string{}, map[string]string{}, map[string]string{}}
}

// Add notes that a node polls sources.
func (c Coverage) Add(node string, polled Polled) {
	for source, folders := range polled {
		c.sources[source], c.polled[source] = node, folders
		for _, folder := range folders {
			c.folders[folder.Path] = node
			if folder.Recursive {
				c.trees[folder.Path] = node
			}
			for _, parent := range parents(folder.Path) {
				c.above[parent] = node
			}
		}
	}
}

// Has says that some node polls the source, in all of those folders.
func (c Coverage) Has(source flow.ConnectorID, folders []Area) bool {
	return c.sources[source] != "" && !slices.ContainsFunc(folders, func(a Area) bool { return !slices.Contains(c.polled[source], a) })
}

// Rival returns a node that polls the source or one of its folders, or "".
func (c Coverage) Rival(source flow.ConnectorID, folders []Area) string {
	rivals := []string{c.sources[source]}
	for _, folder := range folders {
		rivals = append(rivals, c.folders[folder.Path])
		if folder.Recursive {
			rivals = append(rivals, c.above[folder.Path])
		}
		for _, parent := range parents(folder.Path) {
			rivals = append(rivals, c.trees[parent])
		}
	}
	for _, rival := range rivals {
		if rival != "" {
			return rival
		}
	}
	return ""
}

// Free returns those of the sources that have no rival.
func (c Coverage) Free(polled Polled) Polled {
	free := Polled{}
	for source, folders := range polled {
		if c.Rival(source, folders) == "" {
			free[source] = folders
		}
	}
	return free
}

func parents(path string) (all []string) {
	for end := strings.LastIndexByte(path, '/'); end >= 0; end = strings.LastIndexByte(path, '/') {
		path = path[:end]
		all = append(all, path)
	}
	return all
}

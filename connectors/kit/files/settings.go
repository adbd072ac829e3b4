package files

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/waybill-flow/waybill/flow"
)

// The values of `after`, `order` and `if_exists`, and the `temp_name` that turns temporary names off.
const (
	afterMove  = "move"
	afterKeep  = "keep"
	anyOrder   = "any"
	byName     = "name"
	byAge      = "oldest"
	keepBoth   = "keep_both"
	overwrite  = "overwrite"
	noTempName = "none"
)

// SourceSettings is the settings of every source of files. P is flow.Path on this machine, else string.
type SourceSettings[P ~string] struct {
	Path        P             `yaml:"path" required:"true" doc:"The folder to take files from."`
	Include     []string      `yaml:"include" doc:"Patterns of the files to take, such as *.xml or 2027/**/*.csv. One without a slash matches the name in any folder. Defaults to every file."`
	Exclude     []string      `yaml:"exclude" doc:"Patterns of files and folders to leave alone. Dot-files, *.tmp, *.part, *.filepart, ~$*, Thumbs.db and desktop.ini are left too, unless include asks for them by that beginning, ending or name."`
	Recursive   bool          `yaml:"recursive" doc:"Takes files from sub-folders too. Their names keep the sub-folder."`
	Order       string        `yaml:"order" enum:"any,name,oldest" doc:"With name or oldest, waiting files become jobs one at a time in that order. With any, many are taken at once, which is faster. Defaults to oldest where the order matters further on, else to any."`
	Schedule    *flow.Cron    `yaml:"schedule" doc:"A cron expression for when to look, in place of poll."`
	Marker      string        `yaml:"marker" doc:"A file that must be there before one is taken: an ending such as .done, a pattern such as {{.Stem}}.ok, or one name such as READY for its whole folder."`
	MoveTo      P             `yaml:"move_to" doc:"Where after: move puts files. Nothing there is overwritten."`
	Linger      time.Duration `yaml:"linger" default:"10m" min:"0s" doc:"How long a taken file that may still be growing is watched, under a hidden name if it is to be deleted. With 0s it is deleted at once, and a kept file that grows goes on as any new file."`
	ErrorFolder P             `yaml:"error_folder" doc:"A folder, on the same machine as path, in which a failed job's original appears beside a details file."`
	Requeue     Requeue       `yaml:"requeue" doc:"How files in the error folder are tried again."`
}

// Requeue is the rule by which the error folder's files are tried again.
type Requeue struct {
	Enabled        bool          `yaml:"enabled" default:"true" doc:"With false, files stay until an operator retries or cancels their job."`
	MinAge         time.Duration `yaml:"min_age" default:"1m" min:"0s" doc:"How long a file must have lain unchanged in the error folder."`
	MaxRetries     int           `yaml:"max_retries" default:"3" min:"0" doc:"How often an unchanged file is tried again."`
	Interval       time.Duration `yaml:"interval" default:"1m" min:"10ms" doc:"The time between looks at the error folder."`
	ResetOnRestart bool          `yaml:"reset_on_restart" default:"true" doc:"Starts the count of retries again when Waybill starts."`
}

// PollSettings says when a source looks, how long it waits, and what becomes of a file it has taken.
// The defaults suit a server. For others, declare the same fields with other tags, and convert.
type PollSettings struct {
	Poll   time.Duration `yaml:"poll" default:"1m" min:"10ms" doc:"The time between looks at the folder."`
	Settle time.Duration `yaml:"settle" default:"30s" min:"0s" doc:"How long a file's size and time must stand still before it is taken."`
	After  string        `yaml:"after" required:"true" enum:"delete,move,keep" doc:"What happens to a file once it is safely stored. With keep it stays, and is taken again only if it changes."`
}

func slashed[P ~string](p P) string {
	if p == "" {
		return ""
	}
	return path.Clean(filepath.ToSlash(string(p)))
}

// Problems finds what is wrong between the keys.
func (t SourceSettings[P]) Problems(h PollSettings) []flow.Problem {
	var problems []flow.Problem
	add := func(key, format string, args ...any) {
		problems = append(problems, flow.Problem{Key: key, Text: fmt.Sprintf(format, args...)})
	}
	checkPatterns := func(key string, patterns []string) {
		for _, pattern := range patterns {
			problems = append(problems, PatternProblems(key, pattern)...)
			if key == "include" && !t.Recursive && strings.Contains(strings.TrimPrefix(pattern, "**/"), "/") {
				add(key, "%q looks in sub-folders; add recursive: true", pattern)
			}
		}
	}
	checkPatterns("include", t.Include)
	checkPatterns("exclude", t.Exclude)
	if name := newMarker(t.Marker).of("a.b"); strings.ContainsAny(name, "{}/*") || name == "a.b" {
		add("marker", "marker must be an ending such as .done, a pattern over {{.Name}} or {{.Stem}}, or a plain name")
	}
	if h.After == afterMove && t.MoveTo == "" {
		add("after", "after: move needs move_to, the folder that files are moved to")
	}
	if h.After != afterMove && t.MoveTo != "" {
		add("move_to", "move_to has no effect with after: %s; write after: move", h.After)
	}
	root := slashed(t.Path)
	checkApart := func(key, dir string) {
		switch {
		case dir == "":
		case dir == root:
			add(key, "%s is the folder that files are taken from; choose another, or a sub-folder", key)
		case t.Recursive && path.IsAbs(dir) != path.IsAbs(root):
			add(key, "with recursive, write %s and path both from / or both from the login folder, so that its files are not taken again", key)
		}
	}
	checkApart("move_to", slashed(t.MoveTo))
	checkApart("error_folder", slashed(t.ErrorFolder))
	if t.MoveTo != "" && slashed(t.MoveTo) == slashed(t.ErrorFolder) {
		add("error_folder", "error_folder and move_to are the same folder; give each its own")
	}
	return problems
}

// Traits returns the source's timetable and its folders. The server is "" for this
// machine, else the text that comes before a path in its URL.
func (t SourceSettings[P]) Traits(h PollSettings, server string) flow.Traits {
	traits := flow.Traits{Poll: h.Poll, Repeat: flow.RepeatSafe, Keeps: h.After == afterKeep}
	if t.Schedule != nil {
		traits.Schedule = t.Schedule
	}
	traits.Requeues = t.ErrorFolder != "" && t.Requeue.Enabled && t.Requeue.MaxRetries > 0
	traits.Folders = t.folders(h, server)
	return traits
}

// TargetSettings is the settings of every target of files. P is flow.Path on this machine, else string.
type TargetSettings[P ~string] struct {
	Path     P             `yaml:"path" required:"true" doc:"The folder to put files in."`
	Name     flow.Template `yaml:"name" doc:"The file's name, which may have sub-folders. Defaults to the message's name."`
	TempName flow.Template `yaml:"temp_name" doc:"The name while it is written; the step's ID is added if missing. Defaults to .waybill-{{.Step}}.tmp. With none, files are written under their real names, for folders that allow no rename."`
}

// CollisionSettings says what a target does when a name is taken. The default suits a server. For
// another, declare the same field with other tags, and convert.
type CollisionSettings struct {
	IfExists string `yaml:"if_exists" default:"fail" enum:"keep_both,overwrite,fail" doc:"What happens when the name is taken. With keep_both the new file gets a number: a-2.xml."`
}

// Problems finds what is wrong between the keys.
func (p TargetSettings[P]) Problems() []flow.Problem {
	var problems []flow.Problem
	check := func(key string, t flow.Template) {
		if !t.IsZero() && !staysInside(t.String()) {
			problems = append(problems, flow.Problem{Key: key, Text: key + " must name a file inside path, without a leading / or any .."})
		}
	}
	check("name", p.Name)
	check("temp_name", p.TempName)
	return problems
}

// Traits returns what the engine must know of the target.
func (p TargetSettings[P]) Traits(c CollisionSettings, workers int) flow.Traits {
	// With a name of its own, the target may put many files in one place.
	traits := flow.Traits{Workers: workers, Repeat: flow.RepeatSafe, NeedsOrder: c.IfExists == overwrite && !p.Name.IsZero()}
	traits.Recipient = p.Name.String()
	if p.TempName.String() == noTempName {
		traits.Repeat = flow.RepeatDoubles
	}
	return traits
}

// IncludesDotFiles says that an include pattern spells out a file or folder that begins with a dot.
func (t SourceSettings[P]) IncludesDotFiles() bool {
	return slices.ContainsFunc(t.Include, func(pattern string) bool { return strings.Contains("/"+pattern, "/.") })
}

var (
	bareEnding = regexp.MustCompile(`^\.\w+$`)
	twoInOne   = regexp.MustCompile(`^[^{]*[,;|] *\*\.`)
)

// PatternProblems checks one pattern of the key include or exclude.
func PatternProblems(key, pattern string) []flow.Problem {
	switch {
	case !doublestar.ValidatePattern(pattern):
		return []flow.Problem{{Key: key, Text: fmt.Sprintf("%q is not a valid pattern; close its brackets, or put \\ before them", pattern)}}
	case twoInOne.MatchString(pattern):
		return []flow.Problem{{Key: key, Warning: true, Text: fmt.Sprintf(`%q counts as one pattern; write several as a list, such as ["*.xml", "*.pdf"]`, pattern)}}
	case key == "include" && bareEnding.MatchString(pattern):
		return []flow.Problem{{Key: key, Warning: true, Text: fmt.Sprintf(`%q fits only that whole name; for an ending, write "*%[1]s"`, pattern)}}
	}
	return nil
}

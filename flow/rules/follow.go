package rules

import "github.com/waybill-flow/waybill/flow/record"

// Throws says that the step has thrown, so any queued steps are on its red path.
func (c Changes) Throws() bool { return KindOf(c.Via).FollowsThrow }

// HandsOn says that the queued steps carry the message on in place of the step that changed.
func (c Changes) HandsOn() bool {
	return len(c.Queue) > 0 && KindOf(c.Via).TakesOver
}

// Inherit gives a new step what it takes over from the step before it, and says whether that has ended it.
// A retry with --force holds for the rest of the way, except on a red path. An old version whose attempt
// succeeded after all goes no further.
func (m Machine) Inherit(next, from *record.Step) (changes Changes, ended bool) {
	next.Cycle.Forced = from.Cycle.Forced && !KindOf(next.Via).FollowsThrow
	if KindOf(next.Via).TakesOver && m.maySendBatch(next) {
		next.Cycle.NewerItemIn = from.Cycle.NewerItemIn
	}
	if !from.Outdated || KindOf(next.Via).Detour || m.followsUp(next) {
		return Changes{}, false
	}
	return m.Supersede(next, "a newer version came while the step before it was being sent"), true
}

// InheritsDoubt says that a new step may have been done in a commit that was lost, as the step before it was.
func InheritsDoubt(next, from *record.Step) bool {
	return from.Cycle.Doubted && !KindOf(next.Via).Detour
}

// DropRed supersedes a step on the red path of one that has now succeeded, and says whether the red steps
// after it go too. A replay stays, since a person asked for it.
func (m Machine) DropRed(red *record.Step) (changes Changes, dropped bool) {
	if KindOf(red.Via).Requested {
		return Changes{}, false
	}
	return m.Supersede(red, "the step that threw has succeeded"), true
}

package sftpserver

import "github.com/waybill-flow/waybill/flow"

var troubles = []flow.TroubleKind{troubleUnrenamed, troubleUpload, troubleSetAside, troubleRenamed, troubleLogin, troubleLimit, troubleOutbox}

var troubleUnrenamed = flow.TroubleKind{
	Name:           "unrenamed",
	Subject:        "an upload waits for its rename",
	Impact:         "An upload to {connector} still has a temporary name.",
	Standing:       "It is kept, but makes no job until the partner renames it.",
	ClearedSubject: "no upload is overdue any more",
	Cleared:        "The overdue uploads at {connector} have been renamed, deleted or set aside.",
}

var (
	troubleUpload   = flow.TroubleKind{Name: "upload", Noun: "failed upload"}
	troubleSetAside = flow.TroubleKind{Name: "set-aside", Noun: "abandoned upload"}
	troubleRenamed  = flow.TroubleKind{Name: "renamed", Noun: "late rename"}
	troubleLogin    = flow.TroubleKind{Name: "login", Noun: "refused login"}
	troubleLimit    = flow.TroubleKind{Name: "limit", Noun: "refused session"}
	troubleOutbox   = flow.TroubleKind{Name: "outbox", Noun: "refused look at an outbox"}
)

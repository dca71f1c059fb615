// Package sink makes sinks, which get the mirror's changes after they are stored.
package sink

import (
	moorline "moorline.io/sdk"
	"moorline.io/sdk/internal/lifecycle"
)

// Event is an ObjectEvent, a Reset or a Completion.
type Event interface {
	isEvent()
}

// Action is what has happened to an object.
type Action string

const (
	// Present means that it was in the mirror at the last Reset of its type.
	Present Action = "present"
	// Added means that it has come into the mirror.
	Added Action = "added"
	// Modified means that it has changed.
	Modified Action = "modified"
	// Deleted means that it has left the mirror.
	Deleted Action = "deleted"
)

// ObjectEvent is news of one object.
type ObjectEvent struct {
	Action Action
	// Object is its last stored version if it was deleted.
	Object   moorline.Object
	Member   moorline.Member
	Revision uint64
	// Previous is the version before, if it was modified.
	Previous moorline.JSON
}

// ObjectType is a type of object at one API version.
type ObjectType struct {
	Group   string
	Version string
	Kind    string
}

// Reset says that a type starts over. Its objects follow as Present.
type Reset struct {
	Type     ObjectType
	Revision uint64
	// Gap says that changes which the sink had yet to get are no longer stored.
	Gap bool
}

// Completion says that an object of the type is gone unless it has been given since the Reset at this revision.
type Completion struct {
	Type     ObjectType
	Revision uint64
	// MissingMembers could not be listed, so that is not true of them.
	MissingMembers []string
}

func (ObjectEvent) isEvent() {}
func (Reset) isEvent()       {}
func (Completion) isEvent()  {}

// Sink takes batches of events. It returns only once they are safe; after an error they come again.
type Sink interface {
	Deliver(events []Event) error
}

var sink Sink

// Register makes this program a sink.
func Register[S any](manifest moorline.Manifest, create func(S) (Sink, error)) {
	lifecycle.Register(manifest, create, &sink)
}

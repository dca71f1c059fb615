// Package transform makes filters, which change or drop objects on their way into storage or out to a member.
package transform

import (
	"encoding/json"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/internal/lifecycle"
)

// Direction says which way an object is going.
type Direction uint8

const (
	// Inbound is from the member into storage.
	Inbound Direction = iota
	// Outbound is from the hub out to the member.
	Outbound
)

// Context says where an object is going.
type Context struct {
	Direction Direction
	Member    moorline.Member
}

// Verdict is what becomes of an object. The zero Verdict leaves it unchanged.
type Verdict struct {
	// Replacement goes on in the object's place. Its type, namespace, name and UID must be the same.
	Replacement moorline.JSON
	// Drop stops the object.
	Drop bool
}

// Replace is the verdict that sends this value on, as JSON.
func Replace(object any) (Verdict, error) {
	text, err := json.Marshal(object)
	return Verdict{Replacement: text}, err
}

// Filter judges objects. After an error the last good copy stays, and the object is tried again later.
type Filter interface {
	Apply(object moorline.Object, context Context) (Verdict, error)
}

var filter Filter

// Register makes this program a filter. If directions are given, it runs only in those.
func Register[S any](manifest moorline.Manifest, create func(S) (Filter, error), directions ...Direction) {
	lifecycle.Register(manifest, create, &filter)
	for _, direction := range directions {
		lifecycle.Directions |= 1 << direction
	}
}

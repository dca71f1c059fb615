// Package interpreter makes interpreters, which teach the host what the fields of a kind mean.
package interpreter

import (
	moorline "moorline.io/sdk"
	"moorline.io/sdk/internal/lifecycle"
)

// Kind is a kind of template.
type Kind struct {
	APIVersion string
	Name       string
	// Customizations are the hub's ResourceInterpreterCustomizations that target it.
	Customizations []moorline.JSON
}

// Replicas are some pods that are alike.
type Replicas struct {
	Count uint32
	// Requirements has the form of a binding's spec.replicaRequirements. It may be nil.
	Requirements moorline.JSON
}

// Component is one of a workload's several kinds of pod.
type Component struct {
	Name string
	Replicas
}

// Dependency names objects that must be in a member first, by Name or else by LabelSelector.
type Dependency struct {
	APIVersion    string
	Kind          string
	Namespace     string
	Name          string
	LabelSelector string
}

// State is how a copy is doing.
type State uint8

// The states.
const (
	Unknown State = iota
	Healthy
	Progressing
	Degraded
)

// Health is a state, and why.
type Health struct {
	State   State
	Message string
}

// Report is what one member says of its copy.
type Report struct {
	Member string
	// Status is as it was reflected. It may be nil.
	Status   moorline.JSON
	Applied  bool
	UpToDate bool
	State    State
}

// Interpreter has a function for each operation that it offers; the others are nil. A result of the type `any` is
// encoded as JSON. An answer must depend on the arguments and settings alone, since the host keeps it.
type Interpreter struct {
	// Replicas gives those that can be divided among members, or nil.
	Replicas func(kind Kind, template moorline.JSON) (*Replicas, error)
	// Components gives the parts of a workload.
	Components func(kind Kind, template moorline.JSON) ([]Component, error)
	// SetReplicas gives the manifest with this many replicas.
	SetReplicas func(kind Kind, manifest moorline.JSON, count uint32) (any, error)
	// Dependencies gives what the manifest needs.
	Dependencies func(kind Kind, manifest moorline.JSON) ([]Dependency, error)
	// Health judges a member's copy.
	Health func(kind Kind, observed moorline.JSON) (Health, error)
	// ReflectStatus gives the part of a copy's status that is kept on the hub.
	ReflectStatus func(kind Kind, observed moorline.JSON) (any, error)
	// AggregateStatus gives the template's new status.
	AggregateStatus func(kind Kind, template moorline.JSON, reports []Report) (any, error)
	// Retain gives desired, with the values of observed in the fields that are left to the member.
	Retain func(kind Kind, desired, observed moorline.JSON) (any, error)
}

var own Interpreter

// Register makes this program an interpreter of the kinds that its manifest matches.
func Register[S any](manifest moorline.Manifest, create func(S) (Interpreter, error)) {
	lifecycle.Register(manifest, create, &own)
}

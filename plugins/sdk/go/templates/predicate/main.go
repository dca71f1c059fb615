// Keeps bindings away from members that have a label.
package main

import (
	"cmp"
	"time"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/predicate"
)

func init() {
	predicate.Register(moorline.Manifest{
		Name:        "plugin-name",
		Version:     "0.1.0",
		Description: "Keeps bindings away from members that have a label",
	}, newFreeze)
}

// The host calls the plugin; main never runs.
func main() {}

// What the operator may write under `settings`.
type settings struct {
	Label string `json:"label"`
}

type freeze struct {
	predicate.Open
	label string
}

func newFreeze(settings settings) (predicate.Gate, error) {
	return freeze{label: cmp.Or(settings.Label, "frozen")}, nil
}

func (f freeze) check(member moorline.Member) (bool, string) {
	if _, frozen := member.Labels[f.label]; frozen {
		return false, "it has the label " + f.label
	}
	return true, "it lacks the label " + f.label
}

func (f freeze) MayPlace(_ predicate.Binding, member moorline.Member) (predicate.Placement, error) {
	free, reason := f.check(member)
	return predicate.Placement{Allow: free, Reason: reason}, nil
}

func (f freeze) MayWrite(
	_ predicate.Binding, member moorline.Member, _ []moorline.Member, _ time.Time,
) (predicate.Timing, error) {
	free, reason := f.check(member)
	return predicate.Timing{Proceed: free, Reason: reason}, nil
}

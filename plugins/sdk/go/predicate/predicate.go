// Package predicate makes gates, which decide whether, where and when a binding is propagated.
package predicate

import (
	"time"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/internal/host"
	"moorline.io/sdk/internal/lifecycle"
)

// Binding is a ResourceBinding or ClusterResourceBinding, with its status.
type Binding struct {
	moorline.Object
	// Template is the identity of what it propagates.
	Template moorline.Header
}

// Manifest returns the object without its credentials: in MayWrite as it is rendered for the member, and otherwise
// the template. It is nil for a withdrawal.
func (Binding) Manifest() moorline.JSON {
	return host.Manifest()
}

// Timing answers a question about when. The zero Timing holds.
type Timing struct {
	Proceed bool
	Reason  string
	// AskAgainAt, unless it is zero, is when a hold is asked about again even if nothing has changed.
	AskAgainAt time.Time
}

// Placement answers a question about where. The zero Placement refuses.
type Placement struct {
	Allow  bool
	Reason string
	// AskAgainIn, unless it is zero, is how soon a refusal is asked about again even if nothing has changed.
	AskAgainIn time.Duration
}

// Gate answers the host's three questions. An error counts as a hold.
type Gate interface {
	// MaySync says whether the binding may be synced at all.
	MaySync(binding Binding, now time.Time) (Timing, error)
	// MayPlace says whether the member may be newly chosen.
	MayPlace(binding Binding, member moorline.Member) (Placement, error)
	// MayWrite says whether the member, which is one of placed, may be written.
	MayWrite(binding Binding, member moorline.Member, placed []moorline.Member, now time.Time) (Timing, error)
}

// Open says yes to everything. Embed it to answer only some of the questions.
type Open struct{}

// MaySync proceeds.
func (Open) MaySync(Binding, time.Time) (Timing, error) {
	return Timing{Proceed: true}, nil
}

// MayPlace allows.
func (Open) MayPlace(Binding, moorline.Member) (Placement, error) {
	return Placement{Allow: true}, nil
}

// MayWrite proceeds.
func (Open) MayWrite(Binding, moorline.Member, []moorline.Member, time.Time) (Timing, error) {
	return Timing{Proceed: true}, nil
}

var gate Gate

// Register makes this program a gate.
func Register[S any](manifest moorline.Manifest, create func(S) (Gate, error)) {
	lifecycle.Register(manifest, create, &gate)
}

// Package lifecycle holds what every plugin exports, whatever its world.
package lifecycle

import moorline "moorline.io/sdk"

var (
	manifest  moorline.Manifest
	configure func(settings string) error
	// Directions has the flags that a filter declares.
	Directions uint32
)

// Register has the host's settings made into a plugin, which is put in target.
func Register[S, P any](own moorline.Manifest, create func(S) (P, error), target *P) {
	manifest = own
	configure = func(text string) error {
		settings, err := moorline.ParseSettings[S](text)
		if err == nil {
			*target, err = create(settings)
		}
		return err
	}
}

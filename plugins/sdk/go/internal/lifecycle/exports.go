//go:build wasip1

package lifecycle

import (
	"errors"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/internal/abi"
)

//go:wasmexport moorline:plugin/lifecycle@1.2.0#describe
func describe() uintptr {
	abi.Begin()
	out := abi.Allocate(abi.MaxResultSize)
	address := out.Address
	out.PutText(manifest.Name, manifest.Version, manifest.Description)
	abi.PutList(out, manifest.Matches, 16, func(out *abi.Cursor, it moorline.GroupKind) { out.PutText(it.Group, it.Kind) })
	return address
}

//go:wasmexport moorline:plugin/lifecycle@1.2.0#configure
func takeSettings(address, length uintptr) uintptr {
	abi.Begin()
	settings := abi.Text(address, length)
	abi.Release()
	if configure == nil {
		return abi.Done(errors.New("the plugin has not called Register; call it in an init function, as main never runs"))
	}
	return abi.Done(configure(settings))
}

//go:wasmexport moorline:plugin/declarations@1.2.0#supported-directions
func supportedDirections() uint32 {
	return Directions
}

//go:wasmexport moorline:plugin/declarations@1.2.0#settings-schema
func settingsSchema() uintptr {
	abi.Begin()
	out := abi.Allocate(abi.MaxResultSize)
	address := out.Address
	if manifest.SettingsSchema != "" {
		out.PutCase(4, 1)
		out.PutText(manifest.SettingsSchema)
	}
	return address
}

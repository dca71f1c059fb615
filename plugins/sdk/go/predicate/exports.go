//go:build wasip1

package predicate

import (
	"time"

	"moorline.io/sdk/internal/abi"
	"moorline.io/sdk/internal/host"
	"moorline.io/sdk/internal/lift"
)

func begin(arguments uintptr) (*abi.Cursor, Binding) {
	abi.Begin()
	in := abi.At(arguments)
	return in, Binding{lift.Object(in), lift.Header(in)}
}

func readTime(in *abi.Cursor) time.Time {
	return time.UnixMilli(int64(in.U64())).UTC()
}

func timingResult(timing Timing, err error) uintptr {
	return abi.Result(8, err, func(out *abi.Cursor) {
		if timing.Proceed {
			out.PutCase(8, 0)
			out.PutText(timing.Reason)
			return
		}
		out.PutCase(8, 1)
		out.PutText(timing.Reason)
		if !timing.AskAgainAt.IsZero() {
			out.PutCase(8, 1)
			out.PutU64(uint64(max(timing.AskAgainAt.UnixMilli(), 0)))
		}
	})
}

//go:wasmexport moorline:plugin/gate@1.2.0#may-sync
func maySync(arguments uintptr) uintptr {
	in, binding := begin(arguments)
	now := readTime(in)
	abi.Release()
	return timingResult(gate.MaySync(binding, now))
}

//go:wasmexport moorline:plugin/gate@1.2.0#may-place
func mayPlace(arguments uintptr) uintptr {
	in, binding := begin(arguments)
	member := lift.Member(in)
	abi.Release()
	placement, err := gate.MayPlace(binding, member)
	if placement.AskAgainIn > 0 {
		host.AskAgainIn(uint64(placement.AskAgainIn.Milliseconds()))
	}
	return abi.Result(4, err, func(out *abi.Cursor) {
		if placement.Allow {
			out.PutCase(4, 0)
		} else {
			out.PutCase(4, 1)
		}
		out.PutText(placement.Reason)
	})
}

//go:wasmexport moorline:plugin/gate@1.2.0#may-write
func mayWrite(arguments uintptr) uintptr {
	in, binding := begin(arguments)
	member, placed, now := lift.Member(in), abi.ReadList(in, 16, lift.Member), readTime(in)
	abi.Release()
	return timingResult(gate.MayWrite(binding, member, placed, now))
}

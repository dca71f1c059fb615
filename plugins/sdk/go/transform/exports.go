//go:build wasip1

package transform

import (
	"moorline.io/sdk/internal/abi"
	"moorline.io/sdk/internal/lift"
)

//go:wasmexport moorline:plugin/filter@1.2.0#apply
func apply(arguments uintptr) uintptr {
	abi.Begin()
	in := abi.At(arguments)
	object := lift.Object(in)
	context := Context{Direction(in.U8()), lift.Member(in)}
	abi.Release()
	verdict, err := filter.Apply(object, context)
	return abi.Result(4, err, func(out *abi.Cursor) {
		switch {
		case verdict.Drop:
			out.PutCase(4, 2)
		case verdict.Replacement != nil:
			out.PutCase(4, 1)
			out.PutBytes(verdict.Replacement)
		default:
			out.PutCase(4, 0)
		}
	})
}

//go:build wasip1

package sink

import (
	"moorline.io/sdk/internal/abi"
	"moorline.io/sdk/internal/lift"
)

const eventSize = 112

//go:wasmexport moorline:plugin/delivery@1.2.0#deliver
func deliver(address, length uintptr) uintptr {
	abi.Begin()
	events := abi.List(address, length, eventSize, readEvent)
	abi.Release()
	return abi.Done(sink.Deliver(events))
}

func readEvent(in *abi.Cursor) Event {
	switch in.Case(8) {
	case 0:
		event := ObjectEvent{Action: []Action{Present, Added, Modified, Deleted}[in.U8()]}
		event.Object.Header, event.Member, event.Revision = lift.Header(in), lift.Member(in), in.U64()
		event.Object.JSON, event.Previous = in.Bytes(), in.OptionalBytes()
		return event
	case 1:
		return Reset{readType(in), in.U64(), in.U8() == 1}
	default:
		return Completion{readType(in), in.U64(), abi.ReadList(in, 8, (*abi.Cursor).Text)}
	}
}

func readType(in *abi.Cursor) ObjectType {
	return ObjectType{in.Text(), in.Text(), in.Text()}
}

//go:build wasip1

package abi

import "unsafe"

// The host allocates while the plugin may call no import, and Go's collector reads the clock. So the host gets memory
// from outside Go's heap, and what it writes there is copied out.
var (
	start, next, end uintptr
	// The WASI adapter allocates while the runtime starts, and keeps what it gets.
	started bool
	// kept holds what the host has yet to read.
	kept []any
)

func init() {
	started = true
}

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

const pageSize = 64 << 10

//go:wasmexport cabi_realloc
//go:nosplit
func realloc(old, oldSize, alignment, size uintptr) uintptr {
	if !started {
		return uintptr(sbrk(size))
	}
	address := align(next, alignment)
	if start == 0 || address+size > end {
		// Smaller blocks are abandoned. With doubling, they add up to less than the last.
		capacity := align(max(2*(end-start), size, 1), pageSize)
		start = uintptr(sbrk(capacity))
		if start == 0 {
			panic("out of memory; raise the plugin's limit")
		}
		address, end = start, start+capacity
	}
	next = address + size
	if oldSize > 0 {
		copy(view(address, size), view(old, oldSize))
	}
	return address
}

// Release frees all that the host has written. Call it once that has been read.
func Release() {
	next = start
}

// Begin frees the last call's result. Call it at the start of an export.
func Begin() {
	kept = nil
}

func keep[T any](items []T) uintptr {
	kept = append(kept, items)
	return uintptr(unsafe.Pointer(unsafe.SliceData(items)))
}

//go:nosplit
func view(address, size uintptr) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
}

//go:nosplit
func align(address, alignment uintptr) uintptr {
	return (address + alignment - 1) &^ (alignment - 1)
}

//go:build wasip1

// Package abi reads and writes values as the component model lays them out in memory.
package abi

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
)

// Cursor is an address that moves past each value that it reads or writes.
type Cursor struct {
	Address uintptr
}

// At returns a cursor at an address that the host has given.
func At(address uintptr) *Cursor {
	return &Cursor{address}
}

// Allocate returns a cursor at zeroed memory that lasts until the next export begins.
func Allocate(size int) *Cursor {
	return At(keep(make([]uint64, size/8+1)))
}

func (c *Cursor) take(size uintptr) []byte {
	c.Address = align(c.Address, size) + size
	return view(c.Address-size, size)
}

// U8 reads a boolean or an enum.
func (c *Cursor) U8() uint8 { return c.take(1)[0] }

// U16 reads a u16.
func (c *Cursor) U16() uint16 { return binary.LittleEndian.Uint16(c.take(2)) }

// U32 reads a u32.
func (c *Cursor) U32() uint32 { return binary.LittleEndian.Uint32(c.take(4)) }

// U64 reads a u64.
func (c *Cursor) U64() uint64 { return binary.LittleEndian.Uint64(c.take(8)) }

// Case reads the case of a variant with this alignment, and moves to its payload.
func (c *Cursor) Case(alignment uintptr) uint8 {
	return c.take(alignment)[0]
}

// Span reads where a list is and how many items it has.
func (c *Cursor) Span() (address, length uintptr) {
	return uintptr(c.U32()), uintptr(c.U32())
}

// Bytes reads a list<u8>.
func (c *Cursor) Bytes() []byte { return Bytes(c.Span()) }

// Text reads a string.
func (c *Cursor) Text() string { return Text(c.Span()) }

// OptionalBytes reads an option<list<u8>>.
func (c *Cursor) OptionalBytes() []byte {
	some := c.Case(4) == 1
	address, length := c.Span()
	if !some {
		return nil
	}
	return Bytes(address, length)
}

// Labels reads a list<tuple<string, string>>.
func (c *Cursor) Labels() map[string]string {
	labels := map[string]string{}
	for _, pair := range ReadList(c, 16, (*Cursor).Pair) {
		labels[pair[0]] = pair[1]
	}
	return labels
}

// Pair reads a tuple<string, string>.
func (c *Cursor) Pair() [2]string { return [2]string{c.Text(), c.Text()} }

// Bytes copies a list<u8>.
func Bytes(address, length uintptr) []byte { return bytes.Clone(view(address, length)) }

// Text copies a string.
func Text(address, length uintptr) string { return string(view(address, length)) }

// List copies a list whose items have this size.
func List[T any](address, length, size uintptr, read func(*Cursor) T) []T {
	items := make([]T, length)
	for index := range length {
		items[index] = read(At(address + index*size))
	}
	return items
}

// ReadList reads a list whose items have this size.
func ReadList[T any](c *Cursor, size uintptr, read func(*Cursor) T) []T {
	address, length := c.Span()
	return List(address, length, size, read)
}

// PutU8 writes an enum or up to eight flags.
func (c *Cursor) PutU8(value uint8) { c.take(1)[0] = value }

// PutU32 writes a u32.
func (c *Cursor) PutU32(value uint32) { binary.LittleEndian.PutUint32(c.take(4), value) }

// PutU64 writes a u64.
func (c *Cursor) PutU64(value uint64) { binary.LittleEndian.PutUint64(c.take(8), value) }

// PutCase writes the case of a variant with this alignment, and moves to its payload.
func (c *Cursor) PutCase(alignment uintptr, index uint8) { c.take(alignment)[0] = index }

// PutBytes writes a list<u8>.
func (c *Cursor) PutBytes(value []byte) {
	c.PutU32(uint32(keep(value)))
	c.PutU32(uint32(len(value)))
}

// PutText writes strings. The host would trap on bytes that are not UTF-8.
func (c *Cursor) PutText(values ...string) {
	for _, value := range values {
		c.PutBytes(bytes.ToValidUTF8([]byte(value), []byte("\uFFFD")))
	}
}

// NewList writes the items of a list, each of this size, and returns their address.
func NewList[T any](items []T, size int, write func(*Cursor, T)) uintptr {
	address := Allocate(len(items) * size).Address
	for index, item := range items {
		write(At(address+uintptr(index*size)), item)
	}
	return address
}

// PutList writes a list whose items have this size.
func PutList[T any](c *Cursor, items []T, size int, write func(*Cursor, T)) {
	c.PutU32(uint32(NewList(items, size, write)))
	c.PutU32(uint32(len(items)))
}

// MaxResultSize is enough for the result of any function.
const MaxResultSize = 48

// Result returns the address of a result<T, string> with this alignment. Unless there is an error, write gives the T.
func Result(alignment uintptr, err error, write func(*Cursor)) uintptr {
	out := Allocate(MaxResultSize)
	address := out.Address
	if err != nil {
		out.PutCase(alignment, 1)
		out.PutText(err.Error())
	} else {
		out.PutCase(alignment, 0)
		write(out)
	}
	return address
}

// Done returns the address of a result<_, string>.
func Done(err error) uintptr {
	return Result(4, err, func(*Cursor) {})
}

// JSONResult returns the address of a result<list<u8>, string>.
func JSONResult(value any, err error) uintptr {
	var text []byte
	if err == nil {
		text, err = json.Marshal(value)
	}
	return Result(4, err, func(out *Cursor) { out.PutBytes(text) })
}

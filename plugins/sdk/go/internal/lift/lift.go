//go:build wasip1

// Package lift reads the types that several worlds share.
package lift

import (
	moorline "moorline.io/sdk"
	"moorline.io/sdk/internal/abi"
)

// Header reads a header.
func Header(in *abi.Cursor) moorline.Header {
	return moorline.Header{
		Group: in.Text(), Version: in.Text(), Kind: in.Text(), Namespace: in.Text(), Name: in.Text(), UID: in.Text(),
	}
}

// Object reads a header and the JSON that follows it.
func Object(in *abi.Cursor) moorline.Object {
	return moorline.Object{Header: Header(in), JSON: in.Bytes()}
}

// Member reads a member.
func Member(in *abi.Cursor) moorline.Member {
	return moorline.Member{Name: in.Text(), Labels: in.Labels()}
}

//go:build !wasm

package host

import (
	"errors"
	"fmt"
	"os"
)

var errNoHost = errors.New("a native test has no host; try this with `moorline plugin run`")

// Log prints the line.
func Log(_ uint32, message string) { fmt.Fprintln(os.Stderr, message) }

// Count does nothing.
func Count(string, uint64) {}

// Manifest has none.
func Manifest() []byte { return nil }

// AskAgainIn does nothing.
func AskAgainIn(uint64) {}

// Send fails.
func Send(Request) (Response, error) { return Response{}, errNoHost }

// Find fails.
func Find(Query) ([][]byte, error) { return nil, fmt.Errorf("%w: %w", ErrUnavailable, errNoHost) }

// Members fails.
func Members() ([]Member, error) { return nil, fmt.Errorf("%w: %w", ErrUnavailable, errNoHost) }

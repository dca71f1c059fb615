package host

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"moorline.io/sdk/internal/abi"
)

//go:wasmimport moorline:plugin/log@1.2.0 write
func write(level uint32, message string)

// Log writes one line.
func Log(level uint32, message string) { write(level, strings.ToValidUTF8(message, "\uFFFD")) }

// Count adds to a counter.
//
//go:wasmimport moorline:plugin/counters@1.2.0 add
func Count(name string, amount uint64)

// AskAgainIn has the host ask again about a refusal.
//
//go:wasmimport moorline:plugin/question@1.2.0 ask-again-in
func AskAgainIn(milliseconds uint64)

//go:wasmimport moorline:plugin/question@1.2.0 manifest
func manifest(result uintptr)

// Manifest returns the object that a question is about, or nil.
func Manifest() []byte {
	defer abi.Release()
	result := abi.Allocate(abi.MaxResultSize)
	manifest(result.Address)
	return result.OptionalBytes()
}

//go:wasmimport moorline:plugin/requests@1.2.0 send
func send(method, url string, headers uintptr, headerCount uint32, body string, result uintptr)

// Send makes an HTTP request.
func Send(request Request) (Response, error) {
	defer abi.Release()
	names := slices.Sorted(maps.Keys(request.Headers))
	headers := abi.NewList(names, 16, func(out *abi.Cursor, name string) { out.PutText(name, request.Headers[name]) })
	result := abi.Allocate(abi.MaxResultSize)
	send(request.Method, request.URL, headers, uint32(len(names)), string(request.Body), result.Address)
	if result.Case(4) == 1 {
		return Response{}, errors.New(result.Text())
	}
	response := Response{Status: int(result.U16()), Headers: map[string][]string{}}
	for _, pair := range abi.ReadList(result, 16, (*abi.Cursor).Pair) {
		response.Headers[pair[0]] = append(response.Headers[pair[0]], pair[1])
	}
	response.Body = result.Bytes()
	return response, nil
}

//go:wasmimport moorline:plugin/lookup@1.2.0 find
func find(
	inMember bool, member, apiVersion, kind string, hasNamespace bool, namespace string, hasName bool, name string,
	labelSelector string, metadataOnly bool, result uintptr,
)

// Find looks up objects.
func Find(q Query) ([][]byte, error) {
	defer abi.Release()
	if q.Hub == (q.Member != "") {
		return nil, fmt.Errorf("%w: set either Member or Hub in the query", ErrInvalid)
	}
	result := abi.Allocate(abi.MaxResultSize)
	find(
		!q.Hub, q.Member, q.APIVersion, q.Kind, q.Namespace != "", q.Namespace, q.Name != "", q.Name,
		q.LabelSelector, q.MetadataOnly, result.Address,
	)
	return lookupResult(result, 8, (*abi.Cursor).Bytes)
}

//go:wasmimport moorline:plugin/lookup@1.2.0 members
func members(result uintptr)

// Members lists the fleet.
func Members() ([]Member, error) {
	defer abi.Release()
	result := abi.Allocate(abi.MaxResultSize)
	members(result.Address)
	return lookupResult(result, 16, func(in *abi.Cursor) Member { return Member{in.Text(), in.Labels()} })
}

func lookupResult[T any](result *abi.Cursor, size uintptr, read func(*abi.Cursor) T) ([]T, error) {
	if result.Case(4) == 0 {
		return abi.ReadList(result, size, read), nil
	}
	cause := []error{ErrDenied, ErrUnavailable, ErrInvalid}[result.Case(4)]
	return nil, fmt.Errorf("%w: %s", cause, result.Text())
}

// Package host calls the host's functions. The linker keeps only those that a plugin uses.
package host

import "errors"

// Request is moorline.Request.
type Request struct {
	Method  string
	URL     string
	Headers map[string]string
	Body    []byte
}

// Response is moorline.Response.
type Response struct {
	Status  int
	Headers map[string][]string
	Body    []byte
}

// Query is moorline.Query.
type Query struct {
	Member        string
	Hub           bool
	APIVersion    string
	Kind          string
	Namespace     string
	Name          string
	LabelSelector string
	MetadataOnly  bool
}

// Member is moorline.Member.
type Member struct {
	Name   string
	Labels map[string]string
}

// The cases of a lookup's error.
var (
	ErrDenied      = errors.New("denied")
	ErrUnavailable = errors.New("unavailable")
	ErrInvalid     = errors.New("invalid")
)

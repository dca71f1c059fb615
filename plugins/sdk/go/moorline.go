// Package moorline has what all Moorline plugins share. A plugin registers itself, in an init function, with one of
// the packages transform, predicate, interpreter and sink.
package moorline

import (
	"bytes"
	"encoding/json"
)

// Manifest is what a plugin says about itself.
type Manifest struct {
	Name        string
	Version     string
	Description string
	// Matches has the kinds that it wants to see; none for all.
	Matches []GroupKind
	// SettingsSchema is a JSON Schema that the settings must fit. It may be empty.
	SettingsSchema string
}

// GroupKind is a kind of object. The core group is "", and "*" is any group or kind.
type GroupKind struct {
	Group string
	Kind  string
}

// Member is a cluster that the host is connected to.
type Member struct {
	Name   string
	Labels map[string]string
}

// Header is the identity of an object.
type Header struct {
	Group     string
	Version   string
	Kind      string
	Namespace string
	Name      string
	UID       string
}

// Object is a Kubernetes object that has not been parsed.
type Object struct {
	Header
	JSON JSON
}

// JSON is the text of one JSON value.
type JSON []byte

// Decode parses it into target. A number in an `any` becomes a json.Number, so that it keeps all its digits.
func (j JSON) Decode(target any) error {
	decoder := json.NewDecoder(bytes.NewReader(j))
	decoder.UseNumber()
	return decoder.Decode(target)
}

// MarshalJSON returns the text as it is.
func (j JSON) MarshalJSON() ([]byte, error) {
	return json.RawMessage(j).MarshalJSON()
}

// Fields is a parsed JSON object.
type Fields map[string]any

// Fields parses a JSON object.
func (j JSON) Fields() (Fields, error) {
	var fields Fields
	err := j.Decode(&fields)
	return fields, err
}

// Get returns the value at a path of field names, or nil.
func (f Fields) Get(path ...string) any {
	var value any = map[string]any(f)
	for _, name := range path {
		parent, _ := value.(map[string]any)
		value = parent[name]
	}
	return value
}

// Map returns the object at a path of field names, and makes it if it is missing.
func (f Fields) Map(path ...string) Fields {
	for _, name := range path {
		inner, found := f[name].(map[string]any)
		if !found {
			inner = map[string]any{}
			f[name] = inner
		}
		f = inner
	}
	return f
}

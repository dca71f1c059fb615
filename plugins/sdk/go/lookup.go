package moorline

import "moorline.io/sdk/internal/host"

// Query says which objects to look up.
type Query struct {
	// Member is the member whose mirror is read. Leave it empty and set Hub to read the hub.
	Member string
	Hub    bool
	// APIVersion is such as "v1" or "apps/v1".
	APIVersion string
	Kind       string
	// Namespace, Name and LabelSelector take all if they are empty.
	Namespace     string
	Name          string
	LabelSelector string
	// MetadataOnly asks for only the identity, labels and annotations. Other changes then cause no new call.
	MetadataOnly bool
}

// Test for these with errors.Is.
var (
	// ErrDenied means that the kind is not granted, or that the lookup would make a loop.
	ErrDenied = host.ErrDenied
	// ErrUnavailable means that the source is out of date or not yet listed. It may have such objects.
	ErrUnavailable = host.ErrUnavailable
	// ErrInvalid means that the query is malformed or past a limit.
	ErrInvalid = host.ErrInvalid
)

// Find returns objects in order of namespace and name. The host calls the plugin again when they change.
// It needs a `lookups` grant.
func Find(query Query) ([]JSON, error) {
	found, err := host.Find(host.Query(query))
	objects := make([]JSON, len(found))
	for index, object := range found {
		objects[index] = object
	}
	return objects, err
}

// Members returns the fleet in order of name. It needs a `lookups` grant.
func Members() ([]Member, error) {
	found, err := host.Members()
	members := make([]Member, len(found))
	for index, member := range found {
		members[index] = Member(member)
	}
	return members, err
}

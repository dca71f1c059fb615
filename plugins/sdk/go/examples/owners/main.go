// Annotates each object with its namespace's owner. A web service names the owner of the namespace's team.
//
// It needs an `http` grant, and a `lookups` grant of namespaces.
package main

import (
	"fmt"
	"net/url"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/transform"
)

func init() {
	transform.Register(moorline.Manifest{
		Name:           "owners",
		Version:        "0.1.0",
		Description:    "Annotates each object with its namespace's owner",
		SettingsSchema: `{"type": "object", "required": ["url"]}`,
	}, func(settings owners) (transform.Filter, error) { return settings, nil }, transform.Inbound)
}

func main() {}

type owners struct {
	URL string `json:"url"`
}

func (o owners) Apply(object moorline.Object, context transform.Context) (transform.Verdict, error) {
	team, err := teamOf(context.Member.Name, object.Namespace)
	if err != nil || team == "" {
		return transform.Verdict{}, err
	}
	response, err := moorline.Send(moorline.Request{
		Method: "GET", URL: o.URL + "/" + url.PathEscape(team), Headers: map[string]string{"accept": "text/plain"},
	})
	if err != nil {
		return transform.Verdict{}, err
	}
	if response.Status != 200 {
		return transform.Verdict{}, fmt.Errorf("the service answers %d", response.Status)
	}
	fields, err := object.JSON.Fields()
	if err != nil {
		return transform.Verdict{}, err
	}
	moorline.Count("annotated", 1)
	fields.Map("metadata", "annotations")["example.com/owner"] = string(response.Body)
	return transform.Replace(fields)
}

func teamOf(member, namespace string) (string, error) {
	if namespace == "" {
		return "", nil
	}
	query := moorline.Query{Member: member, APIVersion: "v1", Kind: "Namespace", Name: namespace, MetadataOnly: true}
	found, err := moorline.Find(query)
	if err != nil || len(found) == 0 {
		return "", err
	}
	fields, err := found[0].Fields()
	team, _ := fields.Get("metadata", "labels", "team").(string)
	return team, err
}

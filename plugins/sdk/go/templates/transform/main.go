// Labels every object with a greeting.
package main

import (
	"cmp"
	"errors"
	"regexp"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/transform"
)

func init() {
	transform.Register(moorline.Manifest{
		Name:        "plugin-name",
		Version:     "0.1.0",
		Description: "Labels every object with a greeting",
	}, newGreeter)
}

// The host calls the plugin; main never runs.
func main() {}

// What the operator may write under `settings`.
type settings struct {
	Greeting string `json:"greeting"`
}

type greeter struct {
	greeting string
}

func newGreeter(settings settings) (transform.Filter, error) {
	greeting := cmp.Or(settings.Greeting, "hello")
	if !regexp.MustCompile(`^[[:alnum:]]+$`).MatchString(greeting) {
		return nil, errors.New("`greeting` becomes a label; use only letters and digits")
	}
	return greeter{greeting}, nil
}

func (g greeter) Apply(object moorline.Object, _ transform.Context) (transform.Verdict, error) {
	fields, err := object.JSON.Fields()
	if err != nil || fields.Get("metadata", "labels", "greeting") != nil {
		return transform.Verdict{}, err
	}
	moorline.Debugf("greeting %s", object.Name)
	fields.Map("metadata", "labels")["greeting"] = g.greeting
	return transform.Replace(fields)
}

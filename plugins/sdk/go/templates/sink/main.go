// Logs each change.
package main

import (
	"cmp"
	"fmt"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/sink"
)

func init() {
	sink.Register(moorline.Manifest{
		Name:        "plugin-name",
		Version:     "0.1.0",
		Description: "Logs each change",
	}, newReporter)
}

// The host calls the plugin; main never runs.
func main() {}

// What the operator may write under `settings`.
type settings struct {
	Prefix string `json:"prefix"`
}

type reporter struct {
	prefix string
}

func newReporter(settings settings) (sink.Sink, error) {
	return reporter{cmp.Or(settings.Prefix, "news")}, nil
}

func (r reporter) Deliver(events []sink.Event) error {
	for _, event := range events {
		// An object that is Present was there before the sink started.
		if event, ok := event.(sink.ObjectEvent); ok && event.Action != sink.Present {
			// To send it somewhere, use moorline.Send.
			moorline.Infof("%s", r.line(event))
		}
	}
	return nil
}

func (r reporter) line(event sink.ObjectEvent) string {
	return fmt.Sprintf("%s: %s was %s in %s", r.prefix, event.Object.Name, event.Action, event.Member.Name)
}

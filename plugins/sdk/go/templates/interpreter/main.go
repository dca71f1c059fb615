// Teaches the host the kind Cache.
package main

import (
	"errors"
	"fmt"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/interpreter"
)

func init() {
	interpreter.Register(moorline.Manifest{
		Name:        "plugin-name",
		Version:     "0.1.0",
		Description: "Teaches the host the kind Cache",
		Matches:     []moorline.GroupKind{{Group: "example.com", Kind: "Cache"}},
	}, newCaches)
}

// The host calls the plugin; main never runs.
func main() {}

type status struct {
	Ready uint32 `json:"ready"`
}

type cache struct {
	Spec struct {
		Size *uint32 `json:"size"`
	} `json:"spec"`
	Status status `json:"status"`
}

// A missing size must not be taken for 0, which would stop every pod.
func decode(object moorline.JSON) (cache cache, err error) {
	if err = object.Decode(&cache); err == nil && cache.Spec.Size == nil {
		err = errors.New("`spec.size` must be a whole number")
	}
	return cache, err
}

func newCaches(moorline.NoSettings) (interpreter.Interpreter, error) {
	return interpreter.Interpreter{
		Replicas:        replicas,
		SetReplicas:     setReplicas,
		Health:          health,
		AggregateStatus: aggregateStatus,
	}, nil
}

func replicas(_ interpreter.Kind, template moorline.JSON) (*interpreter.Replicas, error) {
	cache, err := decode(template)
	if err != nil {
		return nil, err
	}
	return &interpreter.Replicas{Count: *cache.Spec.Size}, nil
}

func setReplicas(_ interpreter.Kind, manifest moorline.JSON, count uint32) (any, error) {
	// A struct would lose the fields that it does not name.
	fields, err := manifest.Fields()
	if err != nil {
		return nil, err
	}
	fields.Map("spec")["size"] = count
	return fields, nil
}

func health(_ interpreter.Kind, observed moorline.JSON) (interpreter.Health, error) {
	cache, err := decode(observed)
	if err != nil {
		return interpreter.Health{}, err
	}
	state := interpreter.Progressing
	if cache.Status.Ready >= *cache.Spec.Size {
		state = interpreter.Healthy
	}
	message := fmt.Sprintf("%d of %d are ready", cache.Status.Ready, *cache.Spec.Size)
	return interpreter.Health{State: state, Message: message}, nil
}

func aggregateStatus(_ interpreter.Kind, _ moorline.JSON, reports []interpreter.Report) (any, error) {
	var sum status
	for _, report := range reports {
		if report.Status == nil {
			continue
		}
		var one status
		if err := report.Status.Decode(&one); err != nil {
			return nil, err
		}
		sum.Ready += one.Ready
	}
	return sum, nil
}

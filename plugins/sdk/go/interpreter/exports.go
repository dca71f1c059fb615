//go:build wasip1

package interpreter

import (
	"errors"
	"slices"
	"strings"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/internal/abi"
)

// In the order of the WIT.
var states = []State{Healthy, Progressing, Degraded, Unknown}

// The host asks only for what is offered.
func begin(version, name string, customizations, count uintptr, object string) (Kind, moorline.JSON) {
	abi.Begin()
	defer abi.Release()
	scripts := abi.List(customizations, count, 8, func(in *abi.Cursor) moorline.JSON { return in.Bytes() })
	return Kind{strings.Clone(version), strings.Clone(name), scripts}, append(moorline.JSON{}, object...)
}

func putReplicas(out *abi.Cursor, replicas Replicas) {
	out.PutU32(replicas.Count)
	if replicas.Requirements != nil {
		out.PutCase(4, 1)
		out.PutBytes(replicas.Requirements)
	}
}

//go:wasmexport moorline:plugin/interpretation@1.2.0#get-operations
func getOperations(_, _ string, _, _ uintptr) uintptr {
	abi.Begin()
	abi.Release()
	var flags uint8
	for bit, offered := range []bool{
		own.Replicas != nil, own.Components != nil, own.SetReplicas != nil, own.Dependencies != nil,
		own.Health != nil, own.ReflectStatus != nil, own.AggregateStatus != nil, own.Retain != nil,
	} {
		if offered {
			flags |= 1 << bit
		}
	}
	return abi.Result(4, nil, func(out *abi.Cursor) { out.PutU8(flags) })
}

//go:wasmexport moorline:plugin/interpretation@1.2.0#get-replicas
func getReplicas(version, name string, customizations, count uintptr, object string) uintptr {
	replicas, err := own.Replicas(begin(version, name, customizations, count, object))
	return abi.Result(4, err, func(out *abi.Cursor) {
		if replicas != nil {
			out.PutCase(4, 1)
			putReplicas(out, *replicas)
		}
	})
}

//go:wasmexport moorline:plugin/interpretation@1.2.0#get-components
func getComponents(version, name string, customizations, count uintptr, object string) uintptr {
	components, err := own.Components(begin(version, name, customizations, count, object))
	return abi.Result(4, err, func(out *abi.Cursor) {
		abi.PutList(out, components, 24, func(out *abi.Cursor, component Component) {
			out.PutText(component.Name)
			putReplicas(out, component.Replicas)
		})
	})
}

//go:wasmexport moorline:plugin/interpretation@1.2.0#set-replicas
func setReplicas(version, name string, customizations, count uintptr, object string, replicas uint32) uintptr {
	kind, manifest := begin(version, name, customizations, count, object)
	return abi.JSONResult(own.SetReplicas(kind, manifest, replicas))
}

//go:wasmexport moorline:plugin/interpretation@1.2.0#get-dependencies
func getDependencies(version, name string, customizations, count uintptr, object string) uintptr {
	dependencies, err := own.Dependencies(begin(version, name, customizations, count, object))
	return abi.Result(4, err, func(out *abi.Cursor) {
		abi.PutList(out, dependencies, 40, func(out *abi.Cursor, it Dependency) {
			out.PutText(it.APIVersion, it.Kind, it.Namespace, it.Name, it.LabelSelector)
		})
	})
}

//go:wasmexport moorline:plugin/interpretation@1.2.0#get-health
func getHealth(version, name string, customizations, count uintptr, object string) uintptr {
	health, err := own.Health(begin(version, name, customizations, count, object))
	state := slices.Index(states, health.State)
	if err == nil && state < 0 {
		err = errors.New("its health has a state that does not exist")
	}
	return abi.Result(4, err, func(out *abi.Cursor) {
		out.PutU8(uint8(state))
		out.PutText(health.Message)
	})
}

//go:wasmexport moorline:plugin/interpretation@1.2.0#reflect-status
func reflectStatus(version, name string, customizations, count uintptr, object string) uintptr {
	return abi.JSONResult(own.ReflectStatus(begin(version, name, customizations, count, object)))
}

//go:wasmexport moorline:plugin/interpretation@1.2.0#aggregate-status
func aggregateStatus(version, name string, customizations, count uintptr, object string, address, length uintptr) uintptr {
	reports := abi.List(address, length, 24, func(in *abi.Cursor) Report {
		return Report{in.Text(), in.OptionalBytes(), in.U8() == 1, in.U8() == 1, states[in.U8()]}
	})
	kind, template := begin(version, name, customizations, count, object)
	return abi.JSONResult(own.AggregateStatus(kind, template, reports))
}

//go:wasmexport moorline:plugin/interpretation@1.2.0#retain
func retain(version, name string, customizations, count uintptr, object string, address, length uintptr) uintptr {
	observed := abi.Bytes(address, length)
	kind, desired := begin(version, name, customizations, count, object)
	return abi.JSONResult(own.Retain(kind, desired, observed))
}

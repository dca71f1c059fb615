package main

import (
	"testing"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/transform"
)

func TestAnObjectGetsTheLabel(t *testing.T) {
	pod := moorline.Object{JSON: []byte(`{"metadata": {"generation": 9007199254740993}}`)}
	verdict, err := greeter{"ahoy"}.Apply(pod, transform.Context{})

	want := `{"metadata":{"generation":9007199254740993,"labels":{"greeting":"ahoy"}}}`
	if err != nil || string(verdict.Replacement) != want {
		t.Fatalf("got %s, %v", verdict.Replacement, err)
	}
}

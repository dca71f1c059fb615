package main

import (
	"testing"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/interpreter"
)

func TestACacheIsHealthyOnceAllOfItIsReady(t *testing.T) {
	for ready, want := range map[string]interpreter.State{"2": interpreter.Progressing, "3": interpreter.Healthy} {
		cache := moorline.JSON(`{"spec": {"size": 3}, "status": {"ready": ` + ready + `}}`)
		if got, err := health(interpreter.Kind{}, cache); err != nil || got.State != want {
			t.Errorf("with %s ready: got %v, %v", ready, got, err)
		}
	}
}

func TestACacheWithoutASizeIsNotCounted(t *testing.T) {
	if got, err := replicas(interpreter.Kind{}, moorline.JSON(`{"spec": {}}`)); err == nil {
		t.Errorf("got %v", got)
	}
}

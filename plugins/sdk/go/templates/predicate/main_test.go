package main

import (
	"testing"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/predicate"
)

func TestOnlyAMemberWithTheLabelIsRefused(t *testing.T) {
	for label, want := range map[string]bool{"frozen": false, "other": true} {
		member := moorline.Member{Name: "prod", Labels: map[string]string{label: "yes"}}
		placement, err := freeze{label: "frozen"}.MayPlace(predicate.Binding{}, member)
		if err != nil || placement.Allow != want {
			t.Errorf("with the label %s: got %v, %v", label, placement, err)
		}
	}
}

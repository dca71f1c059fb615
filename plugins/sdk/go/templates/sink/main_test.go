package main

import (
	"testing"

	moorline "moorline.io/sdk"
	"moorline.io/sdk/sink"
)

func TestADeletionIsReported(t *testing.T) {
	pod := moorline.Object{Header: moorline.Header{Name: "web"}}
	event := sink.ObjectEvent{Action: sink.Deleted, Object: pod, Member: moorline.Member{Name: "prod"}}
	if line := (reporter{"news"}).line(event); line != "news: web was deleted in prod" {
		t.Fatalf("got %q", line)
	}
}

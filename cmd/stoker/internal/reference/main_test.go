package main

import (
	"os"
	"testing"

	"github.com/stoker/stoker/cmd/stoker/internal/cli"
)

func TestThePageIsCurrent(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	if string(page) != render(cli.Root()) {
		t.Error("docs/commands.md is out of date: run go generate ./cmd/...")
	}
}

// Manual writes the man pages and the shells' completions, from the tree of commands, into the folder that it is given.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"github.com/stoker/stoker/cmd/stoker/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual FOLDER")
	}
	root, in := cli.Root(), func(name string) string { return filepath.Join(os.Args[1], name) }
	root.DisableAutoGenTag = true
	err := errors.Join(
		os.MkdirAll(in("man"), 0o755),
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Stoker", Manual: "Stoker Manual"}, in("man")),
		root.GenBashCompletionFileV2(in("stoker.bash"), true),
		root.GenZshCompletionFile(in("stoker.zsh")),
		root.GenFishCompletionFile(in("stoker.fish"), true),
	)
	if err != nil {
		log.Fatal(err)
	}
}

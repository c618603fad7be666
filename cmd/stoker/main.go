// Stoker runs batch work on a cluster. This one binary is the client, the master and the worker.
package main

import (
	"os"

	"github.com/stoker/stoker/cmd/stoker/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }

//go:build linux

package main

import (
	"github.com/stoker/stoker/integration/internal/cluster"
)

func besideSlurm(t cluster.T) []figure { return nil }

// Package worker runs a node's tasks. The decisions are made in package tasktracker; this package connects them to
// the clock, the masters, processes and the disk.
package worker

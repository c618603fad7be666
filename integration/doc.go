// Package integration holds the tests that start real masters and workers, each as a process of its own.
package integration

// Package slurm tests Slurm's commands on real clusters: by themselves, under real clients, and against a real Slurm.
package slurm

package view

import (
	"strings"

	"github.com/stoker/stoker/cmd/stoker/internal/display"
)

// Record is lines of Key=value words.
type Record [][]string

// Text writes the record as scontrol does: on one line, or as a paragraph with a blank line after it.
func (r Record) Text(oneLine bool) string {
	var lines []string
	for _, words := range r {
		lines = append(lines, display.Escape(strings.Join(words, " ")))
	}
	if oneLine {
		return strings.Join(lines, " ")
	}
	return strings.Join(lines, "\n   ") + "\n"
}

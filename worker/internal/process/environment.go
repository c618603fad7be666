//go:build linux

package process

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/stoker/stoker/common/lazy"
)

const datasetPrefix = "STOKER_DATA_"

// notInherited holds the credential and what is set for each task, so that a job submitted by a task sees nothing of
// that task (C5).
var notInherited = []string{
	"STOKER_TOKEN", "STOKER_JOB_ID", "STOKER_TASK_INDEX", "STOKER_ATTEMPT", "STOKER_NODE", "STOKER_CPUS", "STOKER_INPUT",
	"TMPDIR", "CUDA_VISIBLE_DEVICES",
}

var notInVariableName = lazy.Regexp(`[^A-Z0-9_]`)

// sharedEnvironment returns the variables that all of a job's tasks see, and its PATH.
func (j *job) sharedEnvironment(datasets map[string]string) (env []string, path string) {
	values := map[string]string{"PATH": defaultPath, "HOME": j.account.home, "USER": j.account.name, "LOGNAME": j.account.name}
	for _, pair := range j.spec.Env {
		if name, value, ok := strings.Cut(pair, "="); ok && !slices.Contains(notInherited, name) && !strings.HasPrefix(name, datasetPrefix) {
			values[name] = value
		}
	}
	path = values["PATH"]
	for _, pair := range j.spec.EnvPatterns {
		name, _, _ := strings.Cut(pair, "=")
		delete(values, name)
	}
	for _, name := range j.spec.Datasets {
		if _, err := os.Stat(datasets[name]); err == nil {
			values[datasetPrefix+notInVariableName().ReplaceAllString(strings.ToUpper(name), "_")] = datasets[name]
		}
	}
	values["PWD"] = j.dir
	values["STOKER_JOB_ID"] = strconv.FormatUint(j.id, 10)
	values["STOKER_NODE"] = string(j.node)
	values["STOKER_CPUS"] = strconv.FormatInt(j.spec.Resources.GetCpus(), 10)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env, path
}

// environment appends all of a task's variables to env.
func (j *job) environment(env []string, t *task) []string {
	env = append(append(env, j.env...),
		"STOKER_TASK_INDEX="+strconv.FormatUint(uint64(t.Task.Index), 10),
		"STOKER_ATTEMPT="+strconv.FormatUint(uint64(t.Number), 10),
		"TMPDIR="+t.files.tmpDir,
		"CUDA_VISIBLE_DEVICES="+strings.Join(t.gpus, ","),
	)
	if t.Input != nil {
		env = append(env, "STOKER_INPUT="+*t.Input)
	}
	for _, pair := range j.spec.EnvPatterns {
		if name, pattern, ok := strings.Cut(pair, "="); ok && !slices.Contains(notInherited, name) {
			if value, _ := j.expand(pattern, t); value != "" {
				env = append(env, name+"="+value)
			}
		}
	}
	return env
}

// maxPadding keeps a pattern from asking for a huge string.
const maxPadding = 20

// expand fills in a pattern such as "%j_%4a.out", and reports whether the result depends on the task's index.
// What is not a known field stays as it is.
func (j *job) expand(pattern string, t *task) (text string, perTask bool) {
	var result strings.Builder
	for {
		before, rest, found := strings.Cut(pattern, "%")
		result.WriteString(before)
		if !found {
			return result.String(), perTask
		}
		field := strings.TrimLeft(rest, "0123456789")
		width, _ := strconv.Atoi(rest[:len(rest)-len(field)])
		padded := func(number uint64) string {
			digits := strconv.FormatUint(number, 10)
			return strings.Repeat("0", max(min(width, maxPadding)-len(digits), 0)) + digits
		}
		var value string
		switch field[:min(len(field), 1)] {
		case "j":
			value = padded(j.id)
		case "a":
			value, perTask = padded(uint64(t.Task.Index)), true
		case "t":
			value = padded(uint64(t.Number))
		case "r":
			if t.Number > 1 {
				value = padded(uint64(t.Number - 1))
			}
		case "N":
			value = string(j.node)
		case "u":
			value = j.user
		case "x":
			value = j.spec.Name
		case "%":
			value = "%"
		default:
			result.WriteByte('%')
			pattern = rest
			continue
		}
		result.WriteString(value)
		pattern = field[1:]
	}
}

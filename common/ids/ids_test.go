package ids_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stoker/stoker/common/ids"
)

func TestParseJob(t *testing.T) {
	for text, want := range map[string]ids.Job{"1": 1, "012": 12, "18446744073709551615": 1<<64 - 1} {
		if got, err := ids.ParseJob(text); got != want || err != nil {
			t.Errorf("ParseJob(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "0", "-1", "+1", "1.0", "0x10", "12_3", "18446744073709551616"} {
		if got, err := ids.ParseJob(text); err == nil {
			t.Errorf("ParseJob(%q) = %d; want an error", text, got)
		}
	}
}

func TestParseTask(t *testing.T) {
	for text, want := range map[string]ids.Task{"12_3": {12, 3}, "1_0": {1, 0}, "1_2147483647": {1, ids.MaxIndex}} {
		if got, err := ids.ParseTask(text); got != want || err != nil {
			t.Errorf("ParseTask(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "12", "12_", "_3", "0_1", "1_-1", "1_2_3", "1_2147483648"} {
		if got, err := ids.ParseTask(text); err == nil {
			t.Errorf("ParseTask(%q) = %v; want an error", text, got)
		}
	}
}

func TestTasksSortByJobThenIndex(t *testing.T) {
	tasks := []ids.Task{{10, 1}, {2, 10}, {2, 9}}
	slices.SortFunc(tasks, ids.Task.Compare)
	if want := []ids.Task{{2, 9}, {2, 10}, {10, 1}}; !slices.Equal(tasks, want) {
		t.Errorf("got %v, want %v", tasks, want)
	}
}

func TestCheckName(t *testing.T) {
	for _, name := range []string{"a", "worker-1", "_svc", "ann@example.org", "7", strings.Repeat("n", 64)} {
		if err := ids.CheckName("node", name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"", ".", "..", "-rf", "@sum", "a/b", "a b", "a\n", "a=b", "a,b", "é", strings.Repeat("n", 65)} {
		if err := ids.CheckName("node", name); err == nil || !strings.HasPrefix(err.Error(), "node name") {
			t.Errorf("CheckName(%q) = %v; want an error about a node name", name, err)
		}
	}
}

func FuzzParseTask(f *testing.F) {
	f.Add("12_3")
	f.Add("007_2147483647")
	f.Fuzz(func(t *testing.T, text string) {
		task, err := ids.ParseTask(text)
		if err != nil {
			return
		}
		if again, err := ids.ParseTask(task.String()); again != task || err != nil || task.Job == 0 || task.Index > ids.MaxIndex {
			t.Errorf("%q reads as %v, and that as %v, %v", text, task, again, err)
		}
	})
}

package resource_test

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/stoker/stoker/common/resource"
	"github.com/stoker/stoker/common/units"
)

// vector is a Set written out: CPUs, memory and three named counts.
type vector [5]int64

func (v vector) set() resource.Set {
	return resource.New(v[0], units.Bytes(v[1]), map[string]int64{"a": v[2], "gpu": v[3], "z": v[4]})
}

func vectorOf(s resource.Set) vector {
	return vector{s.CPUs, int64(s.Memory), s.Count("a"), s.Count("gpu"), s.Count("z")}
}

func draw(t *rapid.T, lowest int64) (v vector) {
	for i := range v {
		v[i] = rapid.Int64Range(lowest, 6).Draw(t, "amount")
	}
	return v
}

func TestArithmeticWorksOnEachResource(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := draw(t, -3), draw(t, -3)
		left, right := a.set(), b.set()
		for _, c := range []struct {
			name string
			got  resource.Set
			each func(a, b int64) int64
		}{
			{"Add", left.Add(right), func(a, b int64) int64 { return a + b }},
			{"Sub", left.Sub(right), func(a, b int64) int64 { return a - b }},
			{"Min", left.Min(right), func(a, b int64) int64 { return min(a, b) }},
			{"Beyond", left.Beyond(right), func(a, b int64) int64 { return max(a-b, 0) }},
			{"Times", left.Times(b[0]), func(a, _ int64) int64 { return a * b[0] }},
			{"Named", resource.New(left.CPUs, left.Memory, left.Named()), func(a, _ int64) int64 { return a }},
		} {
			var want vector
			for i := range want {
				want[i] = c.each(a[i], b[i])
			}
			if vectorOf(c.got) != want || !c.got.Equal(want.set()) || c.got.IsZero() != (want == vector{}) {
				t.Fatalf("%s of %v and %v is %v; want %v", c.name, a, b, c.got, want)
			}
		}
		if vectorOf(left) != a || vectorOf(right) != b || left.Equal(right) != (a == b) {
			t.Fatalf("%v and %v are now %v and %v, and Equal is %v", a, b, left, right, left.Equal(right))
		}
	})
}

func TestHoldsIsHowOftenANeedCanBeTakenAway(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		have, need := draw(t, -3), draw(t, 0)
		fits := func(times int64) bool {
			for i := range need {
				if need[i] > 0 && need[i]*times > have[i] {
					return false
				}
			}
			return true
		}
		times := have.set().Holds(need.set())
		if have.set().Covers(need.set()) != fits(1) {
			t.Fatalf("%v covers %v: want %v", have, need, fits(1))
		}
		if need == (vector{}) && times == math.MaxInt64 {
			return
		}
		if times < 0 || times > 0 && !fits(times) || fits(times+1) {
			t.Fatalf("%v holds %v %d times", have, need, times)
		}
	})
}

func TestString(t *testing.T) {
	for want, set := range map[string]resource.Set{
		"0 CPUs":                 {},
		"1 CPU":                  {CPUs: 1},
		"512 MiB":                {Memory: 512 * units.MiB},
		"4 CPUs, 1.5 GiB, 1 gpu": resource.New(4, 1536*units.MiB, map[string]int64{"gpu": 1, "licence": 0}),
	} {
		if got := set.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

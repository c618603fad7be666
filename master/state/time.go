package state

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// Time is a moment on the leader's wall clock, in Unix nanoseconds. Zero is "not yet" or "unknown".
type Time int64

// TimeOf converts from the standard library's form.
func TimeOf(t time.Time) Time { return Time(t.UnixNano()) }

// Add returns the moment d later.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Since returns the time passed, and 0 if the clock has been set back.
func (t Time) Since(earlier Time) time.Duration { return time.Duration(max(t-earlier, 0)) }

// Message returns the API's form, which for zero is nil.
func (t Time) Message() *timestamppb.Timestamp {
	if t == 0 {
		return nil
	}
	return timestamppb.New(time.Unix(0, int64(t)))
}

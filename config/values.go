package config

import "time"

// Order is the queue's order within a class.
type Order string

// The orders.
const (
	OrderSubmit   Order = "submit"
	OrderShortest Order = "shortest"
	OrderLearned  Order = "learned"
)

// Guard is a duration, or "off".
type Guard struct {
	After time.Duration
	Off   bool
}

// Share is a fraction from 0 to 1.
type Share float64

// Depth is a number of leases. The zero value is "auto".
type Depth struct{ Fixed int }

// AutoDuration is a duration that by default follows another setting. The zero value is "auto".
type AutoDuration struct {
	Value time.Duration
	Set   bool
}

// Or returns the duration, or automatic if it is "auto".
func (d AutoDuration) Or(automatic time.Duration) time.Duration {
	if d.Set {
		return d.Value
	}
	return automatic
}

// Package master runs one master: its part of the quorum, its port and, while it leads, the JobTracker.
package master

import (
	"context"
	"errors"

	"github.com/hashicorp/go-hclog"

	"github.com/stoker/stoker/config"
)

// Run serves until ctx ends, and then hands the leadership over before it returns.
func Run(ctx context.Context, settings config.Settings, log hclog.Logger) error {
	return errors.ErrUnsupported
}

package worker

import (
	"context"
	"errors"

	"github.com/hashicorp/go-hclog"

	"github.com/stoker/stoker/config"
)

// Run is a worker's whole life. When ctx ends it stops politely.
func Run(context.Context, config.Settings, hclog.Logger) error {
	return errors.New("this build has no worker yet")
}

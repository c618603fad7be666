// Package version names this build.
package version

import "runtime/debug"

// release is set by the linker when packages are built.
var release string

// String returns the release's name, or else the version that Go recorded for the module.
func String() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok {
		return info.Main.Version
	}
	return release
}

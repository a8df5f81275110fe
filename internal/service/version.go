package service

import (
	"cmp"
	"runtime/debug"
)

// version is set by the linker in release builds.
var version string

// Version returns the release, or else the module's version as "go install" recorded it.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(version, info.Main.Version, "(devel)")
	}
	return cmp.Or(version, "(devel)")
}

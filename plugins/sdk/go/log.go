package moorline

import (
	"fmt"

	"moorline.io/sdk/internal/host"
)

// Debugf writes a line for the plugin's author to the host's log.
func Debugf(format string, args ...any) {
	host.Log(0, fmt.Sprintf(format, args...))
}

// Infof writes a line about normal operation to the host's log.
func Infof(format string, args ...any) {
	host.Log(1, fmt.Sprintf(format, args...))
}

// Warnf writes a line that the operator should look at to the host's log.
func Warnf(format string, args ...any) {
	host.Log(2, fmt.Sprintf(format, args...))
}

// Errorf writes a line about a failure to the host's log.
func Errorf(format string, args ...any) {
	host.Log(3, fmt.Sprintf(format, args...))
}

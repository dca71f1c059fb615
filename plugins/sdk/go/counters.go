package moorline

import "moorline.io/sdk/internal/host"

// Count adds to a counter that the host shows in the plugin's status and metrics.
func Count(name string, amount uint64) {
	host.Count(name, amount)
}

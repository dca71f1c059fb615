package moorline

import (
	"encoding/json"
	"fmt"
	"strings"
)

// NoSettings is the settings of a plugin that takes none.
type NoSettings struct{}

// ParseSettings reads settings as the plugin gets them. It refuses a field that S lacks.
func ParseSettings[S any](text string) (S, error) {
	var settings S
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&settings); err != nil {
		return settings, fmt.Errorf("correct the settings: %w", err)
	}
	return settings, nil
}

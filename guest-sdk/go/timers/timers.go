// Package timers sets durable timers that belong to this stage and the message's session.
//
// Changes stand only if the call succeeds. A timer fires once, at the stage's OnTimer.
package timers

import (
	"encoding/json"
	"time"

	"wasmill/internal/host"
)

// Set sets a timer that carries value as JSON, in place of a pending one of that name.
func Set(name string, delay time.Duration, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		SetBytes(name, delay, data)
	}
	return err
}

// SetBytes is [Set], with exactly these bytes.
func SetBytes(name string, delay time.Duration, value []byte) { host.TimersSet(name, delay, value) }

// Cancel cancels the timer called name, if one is pending.
func Cancel(name string) { host.TimersCancel(name) }

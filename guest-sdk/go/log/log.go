// Package log writes to wasmill's log. So do stdout and stderr, at the level info.
package log

import (
	"fmt"

	"wasmill/internal/host"
)

// Debugf logs a detail that helps to debug the stage.
func Debugf(format string, args ...any) { host.Log(host.Debug, fmt.Sprintf(format, args...)) }

// Infof logs an ordinary event.
func Infof(format string, args ...any) { host.Log(host.Info, fmt.Sprintf(format, args...)) }

// Warnf logs something suspect.
func Warnf(format string, args ...any) { host.Log(host.Warn, fmt.Sprintf(format, args...)) }

// Errorf logs something wrong. This does not fail the call.
func Errorf(format string, args ...any) { host.Log(host.Error, fmt.Sprintf(format, args...)) }

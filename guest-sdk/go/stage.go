// Package wasmill is for writing wasmill stages in Go.
//
// A stage is a function from a [Message] to its [Output]s, passed to [Register]. It can use the
// packages state, timers, http, cache and log.
package wasmill

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"wasmill/internal/host"
)

// Stage is a plugin's handlers. Its settings are read into an S once per instance, with
// encoding/json; unknown ones are refused. Use struct{} for a stage that has none.
type Stage[S any] struct {
	// Init is optional. It checks the settings and prepares what the handlers need.
	Init func(settings *S) error
	// Handle returns no output to filter the message out, and several to fan it out.
	Handle func(message *Message, settings *S) ([]Output, error)
	// OnTimer is needed only by a stage that sets timers.
	OnTimer func(timer *Timer, settings *S) ([]Output, error)
}

// Register makes stage this plugin's. Call it in func init: main must exist, but never runs.
func Register[S any](stage Stage[S]) {
	var settings S
	host.Plugin.Init = func(table []byte) (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = panicked(value)
			}
		}()
		if stage.Handle == nil {
			return errors.New("the registered Stage has no Handle")
		}
		decoder := json.NewDecoder(bytes.NewReader(table))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&settings); err != nil {
			return fmt.Errorf("settings: %s", strings.TrimPrefix(err.Error(), "json: "))
		}
		if stage.Init == nil {
			return nil
		}
		return stage.Init(&settings)
	}
	host.Plugin.Handle = func(value []byte) (outputs []host.Output, failure *Failure) {
		defer catch(&failure)
		return finish(stage.Handle(&Message{Value: value}, &settings))
	}
	host.Plugin.OnTimer = func(name string, value []byte) (outputs []host.Output, failure *Failure) {
		defer catch(&failure)
		if stage.OnTimer == nil {
			return finish(nil, fmt.Errorf("the timer %q fired, but this plugin has no timer handler", name))
		}
		return finish(stage.OnTimer(&Timer{Name: name, Value: value}, &settings))
	}
}

func finish(outputs []Output, err error) ([]host.Output, *Failure) {
	if err != nil {
		return nil, classify(err)
	}
	finished := make([]host.Output, len(outputs))
	for at := range outputs {
		if err := outputs[at].err; err != nil {
			return nil, classify(err)
		}
		finished[at] = outputs[at].finish()
	}
	return finished, nil
}

func catch(failure **Failure) {
	if value := recover(); value != nil {
		*failure = &Failure{Err: panicked(value)}
	}
}

// panicked must be called by the deferred function, while the panic's frames are still there.
func panicked(value any) error {
	// About as many as a dead letter has room for.
	var callers [24]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	reason := fmt.Sprint("panic: ", value)
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasPrefix(frame.Function, "wasmill.Register") {
			break
		}
		if !strings.HasPrefix(frame.Function, "runtime.") {
			reason += fmt.Sprintf("\n    at %s (%s:%d)", frame.Function, frame.File, frame.Line)
		}
	}
	return errors.New(reason)
}

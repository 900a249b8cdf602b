package wasmill

import (
	"errors"
	"time"

	"wasmill/internal/host"
)

// Failure is an error that says whether another attempt may cure it. The outermost one in the
// chain that a handler returns decides. With none, the error is permanent.
type Failure = host.Failure

// Transient has the message retried in place, while the session's later messages wait.
// Like the two functions below, it returns nil for nil.
func Transient(err error) error {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return RetryAfter(failure.After, err)
	}
	return RetryAfter(0, err)
}

// RetryAfter is [Transient], with the next attempt no sooner than wait from now.
func RetryAfter(wait time.Duration, err error) error {
	if err == nil {
		return nil
	}
	return &Failure{Err: err, Transient: true, After: wait}
}

// Permanent has the message dead-lettered at once, even if err is transient.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &Failure{Err: err}
}

// classify takes the text now, while a panic in an Error method can still be caught.
func classify(err error) *Failure {
	classified := &Failure{Err: errors.New(err.Error())}
	if failure, ok := errors.AsType[*Failure](err); ok {
		classified.Transient, classified.After = failure.Transient, failure.After
	}
	return classified
}

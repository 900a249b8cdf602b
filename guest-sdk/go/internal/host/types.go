// Package host is the seam to wasmill: ../../../wit/plugin.wit in the component model's canonical
// ABI. It holds all of the SDK's unsafe code.
package host

import (
	"errors"
	"math"
	"time"
)

// Header is a Kafka header. Its name need not be unique, and a nil value is null.
type Header struct {
	Name  string
	Value []byte
}

// Origin is a record's place in Kafka.
type Origin struct {
	Topic     string
	Partition int32
	Offset    int64
}

// Field is an output's key or value. The zero Field keeps the message's.
type Field struct {
	Kind  FieldKind
	Bytes []byte
}

type FieldKind uint8

const (
	Keep FieldKind = iota
	Null
	Bytes
)

type Output struct {
	Value, Key Field
	// Nil keeps the message's.
	Headers     []Header
	TimestampMs *int64
	Route       *string
}

type Response struct {
	Status  int
	Headers [][2]string
	Body    []byte
}

type Level uint32

const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Failure is an error that says whether another attempt may cure it.
type Failure struct {
	Err       error
	Transient bool
	// The shortest wait before the next attempt.
	After time.Duration
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// Plugin is what the host calls. None of its functions may panic.
var Plugin = struct {
	Init    func(settings []byte) error
	Handle  func(value []byte) ([]Output, *Failure)
	OnTimer func(name string, value []byte) ([]Output, *Failure)
}{
	Init: func([]byte) error {
		return errors.New("it has no handler: call wasmill.Register in func init, as main never runs")
	},
}

// wholeMs rounds up, since a delay is the shortest wait allowed. One in the past is no wait.
func wholeMs(delay time.Duration) uint64 {
	return (uint64(max(delay, 0)) + uint64(time.Millisecond) - 1) / uint64(time.Millisecond)
}

func fromMs(ms uint64) time.Duration {
	return time.Duration(min(ms, math.MaxInt64/uint64(time.Millisecond))) * time.Millisecond
}

package host

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The canonical ABI's layouts. On Wasm, Go aligns these fields as the ABI does.

type list struct{ address, length uint32 }

// tagged is an option of a list, a field, or the result of init.
type tagged struct {
	tag  uint8
	list list
}

type optional64 struct {
	some  bool
	value uint64
}

type headerLayout struct {
	name  list
	value tagged
}

type outputLayout struct {
	value, key, headers tagged
	timestampMs         optional64
	route               tagged
}

type originLayout struct {
	some      bool
	_         uint32
	topic     list
	partition int32
	offset    int64
}

// A result is one of the next three, as its first byte says.

type outputsLayout struct {
	failed  bool
	_       uint32
	outputs list
}

type responseLayout struct {
	failed        bool
	_             uint32
	status        uint16
	headers, body list
}

type failureLayout struct {
	failed    bool
	_         uint32
	permanent bool
	_         uint32
	reason    list
	afterMs   optional64
}

func liftString(l list) string { return string(view[byte](l)) }

// liftBytes never gives nil, which stands for null.
func liftBytes(l list) []byte { return append([]byte{}, view[byte](l)...) }

func liftOptional(option tagged) []byte {
	if option.tag == 0 {
		return nil
	}
	return liftBytes(option.list)
}

func liftFailure(layout *failureLayout) *Failure {
	failure := &Failure{Err: errors.New(liftString(layout.reason)), Transient: !layout.permanent}
	if failure.Transient && layout.afterMs.some {
		failure.After = fromMs(layout.afterMs.value)
	}
	return failure
}

// CheckName panics, with a stack trace, where the host would trap without one.
func CheckName(name string) string {
	if !utf8.ValidString(name) {
		panic("wasmill: " + strconv.Quote(name) + " is not UTF-8")
	}
	return name
}

func lowerName(name string) list { return lowerBytesOf(CheckName(name)) }

func lowerText(text string) list { return lowerBytesOf(strings.ToValidUTF8(text, "\uFFFD")) }

func lowerOutput(output *Output) outputLayout {
	layout := outputLayout{
		value: tagged{uint8(output.Value.Kind), lowerSlice(output.Value.Bytes)},
		key:   tagged{uint8(output.Key.Kind), lowerSlice(output.Key.Bytes)},
	}
	if output.Headers != nil {
		headers := make([]headerLayout, len(output.Headers))
		for at, header := range output.Headers {
			headers[at].name = lowerBytesOf(header.Name)
			if header.Value != nil {
				headers[at].value = tagged{1, lowerSlice(header.Value)}
			}
		}
		layout.headers = tagged{1, lowerSlice(headers)}
	}
	if output.TimestampMs != nil {
		layout.timestampMs = optional64{true, uint64(*output.TimestampMs)}
	}
	if output.Route != nil {
		layout.route = tagged{1, lowerBytesOf(*output.Route)}
	}
	return layout
}

package wasmill

import (
	"encoding/json"
	"slices"
	"time"

	"wasmill/internal/host"
)

// Output is a message for the next stage, or for a topic. It has the key and headers of the
// message being handled, unless its methods change them. Each method returns a changed copy.
type Output struct {
	record host.Output
	added  []Header
	err    error
}

// Emit is what a handler returns on success: return wasmill.Emit(wasmill.JSON(reply)).
func Emit(outputs ...Output) ([]Output, error) { return outputs, nil }

// JSON is an output with value as JSON. If it cannot be written, the call fails permanently.
func JSON(value any) Output {
	data, err := json.Marshal(value)
	output := Bytes(data)
	output.err = err
	return output
}

// Bytes is an output with exactly these bytes. Nil is empty; for a tombstone, use [Null].
func Bytes(value []byte) Output {
	return Output{record: host.Output{Value: host.Field{Kind: host.Bytes, Bytes: value}}}
}

// Keep is an output with the message's own value, which is not copied.
func Keep() Output { return Output{} }

// Null is an output with a null value: a tombstone.
func Null() Output { return Output{record: host.Output{Value: host.Field{Kind: host.Null}}} }

// Route sends it to one of the stage's configured routes, past the rest of the chain.
func (o Output) Route(name string) Output {
	o.record.Route = new(host.CheckName(name))
	return o
}

// Key gives it another key. Nil is a null key.
func (o Output) Key(key []byte) Output {
	o.record.Key = host.Field{Kind: host.Bytes, Bytes: key}
	if key == nil {
		o.record.Key.Kind = host.Null
	}
	return o
}

// Header sets one header, in place of any of that name, and keeps the others.
func (o Output) Header(name string, value []byte) Output {
	o.added = append(slices.Clip(o.added), Header{Name: host.CheckName(name), Value: value})
	return o
}

// Headers replaces all headers.
func (o Output) Headers(headers ...Header) Output {
	for _, header := range headers {
		host.CheckName(header.Name)
	}
	o.record.Headers, o.added = append([]Header{}, headers...), nil
	return o
}

// Timestamp sets its time, which is otherwise the time of writing.
func (o Output) Timestamp(at time.Time) Output {
	o.record.TimestampMs = new(at.UnixMilli())
	return o
}

func (o *Output) finish() host.Output {
	record := o.record
	if len(o.added) == 0 {
		return record
	}
	headers := slices.Clone(record.Headers)
	if headers == nil {
		headers = host.Headers()
	}
	for _, added := range o.added {
		headers = slices.DeleteFunc(headers, func(header Header) bool { return header.Name == added.Name })
		headers = append(headers, added)
	}
	record.Headers = headers
	return record
}

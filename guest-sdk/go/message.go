package wasmill

import (
	"errors"
	"slices"
	"time"

	"wasmill/internal/codec"
	"wasmill/internal/host"
)

// Header is a Kafka header. Its Name need not be unique, and a nil Value is null.
type Header = host.Header

// Origin is a record's Topic, Partition and Offset.
type Origin = host.Origin

// Message is the message being handled. Every part but the value is fetched each time that it is
// asked for.
type Message struct {
	// Value is nil for a null value (a tombstone).
	Value []byte
}

// Timer is a timer that has fired. It has its own value, and the key of the message that set it.
type Timer struct {
	Message
	Name string
}

// JSON parses the value into what into points to. A null value reads as JSON's null.
func (m *Message) JSON(into any) error {
	if m.Value == nil {
		return codec.JSON([]byte("null"), "the value", into)
	}
	return codec.JSON(m.Value, "the value", into)
}

// Text is the value as text. It fails if the value is null or not UTF-8.
func (m *Message) Text() (string, error) {
	if m.Value == nil {
		return "", errors.New("the value is null")
	}
	return codec.Text(m.Value, "the value")
}

// ID is an idempotency key, the same on every attempt and replay.
func (m *Message) ID() string { return host.ID() }

// Session is the ordering key, or nil if the message has none.
func (m *Message) Session() []byte { return host.Session() }

// Key is the Kafka key, or nil for a null one.
func (m *Message) Key() []byte { return host.Key() }

// Headers is all headers, in order.
func (m *Message) Headers() []Header { return host.Headers() }

// Header is the value of the last header called name, or nil if it is absent or null.
func (m *Message) Header(name string) []byte {
	for _, header := range slices.Backward(host.Headers()) {
		if header.Name == name {
			return header.Value
		}
	}
	return nil
}

// Timestamp is the message's time, to the millisecond.
func (m *Message) Timestamp() time.Time { return time.UnixMilli(host.TimestampMs()) }

// Attempt counts from 1.
func (m *Message) Attempt() int { return host.Attempt() }

// Origin is where the record that began this chain was read. It is false if a timer began it.
func (m *Message) Origin() (Origin, bool) { return host.OriginOfMessage() }

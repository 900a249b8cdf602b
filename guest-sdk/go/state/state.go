// Package state keeps durable values that belong to this stage and the message's session.
//
// A call sees its own writes at once, and they stand only if it succeeds.
package state

import (
	"encoding/json"

	"wasmill/internal/codec"
	"wasmill/internal/host"
)

// Get reads the value called name as JSON. An absent one is T's zero value, and not found.
func Get[T any](name string) (value T, found bool, err error) {
	data := GetBytes(name)
	if data == nil {
		return value, false, nil
	}
	err = codec.JSON(data, `the state "`+name+`"`, &value)
	return value, true, err
}

// Set stores value as JSON.
func Set(name string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		SetBytes(name, data)
	}
	return err
}

// Update changes the value called name, which starts as T's zero value, and returns the new one.
func Update[T any](name string, change func(*T)) (T, error) {
	value, _, err := Get[T](name)
	if err != nil {
		return value, err
	}
	change(&value)
	return value, Set(name, value)
}

// Take is [Get], and deletes the value.
func Take[T any](name string) (value T, found bool, err error) {
	if value, found, err = Get[T](name); found && err == nil {
		Delete(name)
	}
	return value, found, err
}

// Delete deletes the value called name, if there is one.
func Delete(name string) { host.StateDelete(name) }

// Names lists all this session's values.
func Names() []string { return host.StateNames() }

// GetBytes is the value called name as it is stored, or nil if it is absent.
func GetBytes(name string) []byte { return host.StateGet(name) }

// SetBytes stores exactly these bytes.
func SetBytes(name string, value []byte) { host.StateSet(name, value) }

// Package codec reads text and JSON as every part of the SDK does.
package codec

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"
)

// Text names what it read as what in its error.
func Text(data []byte, what string) (string, error) {
	if !utf8.Valid(data) {
		return "", fmt.Errorf("%s is not UTF-8", what)
	}
	return string(data), nil
}

// JSON refuses bytes that are not UTF-8, which encoding/json would silently replace.
func JSON(data []byte, what string, into any) error {
	if !utf8.Valid(data) {
		return fmt.Errorf("%s is not UTF-8", what)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is not the expected JSON: %w", what, err)
	}
	return nil
}

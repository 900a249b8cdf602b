//go:build !wasm

package host

import "unsafe"

// These let editors, and tests of a plugin's own logic, compile it for this machine.

const noHost = "wasmill: only a built plugin can call the host; test it with `wasmill test`"

func sbrk(uintptr) unsafe.Pointer { panic(noHost) }
func messageID(...any)            { panic(noHost) }
func messageSession(...any)       { panic(noHost) }
func messageKey(...any)           { panic(noHost) }
func messageHeaders(...any)       { panic(noHost) }
func messageTimestampMs() int64   { panic(noHost) }
func messageAttempt() uint32      { panic(noHost) }
func messageOrigin(...any)        { panic(noHost) }
func stateGet(...any)             { panic(noHost) }
func stateSet(...any)             { panic(noHost) }
func stateDelete(...any)          { panic(noHost) }
func stateNames(...any)           { panic(noHost) }
func timersSet(...any)            { panic(noHost) }
func timersCancel(...any)         { panic(noHost) }
func httpSend(...any)             { panic(noHost) }
func cacheGet(...any)             { panic(noHost) }
func cacheSet(...any)             { panic(noHost) }
func logWrite(...any)             { panic(noHost) }

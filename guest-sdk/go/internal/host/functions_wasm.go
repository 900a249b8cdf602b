package host

import "unsafe"

// sbrk takes memory that the garbage collector never sees.
//
//go:linkname sbrk runtime.sbrk
func sbrk(bytes uintptr) unsafe.Pointer

//go:wasmimport wasmill:plugin/message@0.1.0 id
func messageID(results uint32)

//go:wasmimport wasmill:plugin/message@0.1.0 session
func messageSession(results uint32)

//go:wasmimport wasmill:plugin/message@0.1.0 key
func messageKey(results uint32)

//go:wasmimport wasmill:plugin/message@0.1.0 headers
func messageHeaders(results uint32)

//go:wasmimport wasmill:plugin/message@0.1.0 timestamp-ms
func messageTimestampMs() int64

//go:wasmimport wasmill:plugin/message@0.1.0 attempt
func messageAttempt() uint32

//go:wasmimport wasmill:plugin/message@0.1.0 origin
func messageOrigin(results uint32)

//go:wasmimport wasmill:plugin/state@0.1.0 get
func stateGet(name, nameLength, results uint32)

//go:wasmimport wasmill:plugin/state@0.1.0 set
func stateSet(name, nameLength, value, valueLength uint32)

//go:wasmimport wasmill:plugin/state@0.1.0 delete
func stateDelete(name, nameLength uint32)

//go:wasmimport wasmill:plugin/state@0.1.0 names
func stateNames(results uint32)

//go:wasmimport wasmill:plugin/timers@0.1.0 set
func timersSet(name, nameLength uint32, delayMs uint64, value, valueLength uint32)

//go:wasmimport wasmill:plugin/timers@0.1.0 cancel
func timersCancel(name, nameLength uint32)

//go:wasmimport wasmill:plugin/http@0.1.0 send
func httpSend(method, methodLength, url, urlLength, headers, count, body, bodyLength, results uint32)

//go:wasmimport wasmill:plugin/cache@0.1.0 get
func cacheGet(name, nameLength, results uint32)

//go:wasmimport wasmill:plugin/cache@0.1.0 set
func cacheSet(name, nameLength, value, valueLength uint32)

//go:wasmimport wasmill:plugin/log@0.1.0 write
func logWrite(level, text, textLength uint32)

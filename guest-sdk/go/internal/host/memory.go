package host

import (
	"sync"
	"unsafe"
)

// The host writes what it passes in to an arena outside Go's heap. A plugin may make no call while
// it allocates for the host, and Go's allocator reads the clock whenever it starts a collection.
var arena struct {
	// Each at least doubles the total, so these span all of a 32-bit memory.
	chunks [20]struct{ start, size uintptr }
	total  uintptr
	// What lies below floor belongs to the WASI adapter, for good.
	next, floor place
}

type place struct{ chunk, used uintptr }

const pageBytes = 64 << 10

// The adapter has allocated by now, as the runtime calls it while starting.
func init() { arena.floor = arena.next }

//go:nosplit
func allocate(size, align uintptr) uintptr {
	for {
		chunk := &arena.chunks[arena.next.chunk]
		if chunk.size == 0 {
			chunk.size = (max(size, arena.total, 1) + pageBytes - 1) &^ (pageBytes - 1)
			chunk.start = uintptr(sbrk(chunk.size))
			arena.total += chunk.size
		}
		if offset := (arena.next.used + align - 1) &^ (align - 1); offset+size <= chunk.size {
			arena.next.used = offset + size
			return chunk.start + offset
		}
		arena.next = place{chunk: arena.next.chunk + 1}
	}
}

// lent keeps what the host is to read on the heap, where it does not move, and alive.
var lent []unsafe.Pointer

func lend(pointer unsafe.Pointer) uint32 {
	lent = append(lent, pointer)
	return uint32(uintptr(pointer))
}

// busy keeps goroutines from sharing the arena, lent and the place for results.
var busy sync.Mutex

// enter begins a call to the host. Pass its result to leave, once all results are copied out.
func enter() place {
	busy.Lock()
	return arena.next
}

func leave(mark place) {
	arena.next = mark
	clear(lent)
	lent = lent[:0]
	busy.Unlock()
}

// view is the host's list, valid until leave.
func view[T any](l list) []T {
	if l.length == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Add(nil, l.address)), l.length)
}

func lowerSlice[T any](items []T) list {
	if len(items) == 0 {
		return list{}
	}
	return list{lend(unsafe.Pointer(&items[0])), uint32(len(items))}
}

func lowerBytesOf(text string) list {
	return lowerSlice(unsafe.Slice(unsafe.StringData(text), len(text)))
}

// results is where the host writes what does not fit a return value.
var results [5]uint64

func resultsAt() uint32 { return uint32(uintptr(unsafe.Pointer(&results))) }

// result reads results as a T, which must be one of the layouts in layout.go.
func result[T any]() *T { return (*T)(unsafe.Pointer(&results)) }

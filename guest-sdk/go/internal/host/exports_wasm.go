package host

// Strings are UTF-8 on both sides, so the host never asks for a block to be resized.
//
//go:wasmexport cabi_realloc
func realloc(_, _, align, size uint32) uint32 {
	return uint32(allocate(uintptr(size), uintptr(align)))
}

//go:wasmexport wasmill:plugin/handler@0.1.0#init
func initialise(address, length uint32) uint32 {
	enter()
	settings := liftBytes(list{address, length})
	leave(arena.floor)

	if err := Plugin.Init(settings); err != nil {
		*result[tagged]() = tagged{1, lowerText(err.Error())}
	} else {
		*result[tagged]() = tagged{}
	}
	return resultsAt()
}

//go:wasmexport wasmill:plugin/handler@0.1.0#handle
func handle(tag, address, length uint32) uint32 {
	enter()
	value := liftOptional(tagged{uint8(tag), list{address, length}})
	leave(arena.floor)
	return answer(Plugin.Handle(value))
}

//go:wasmexport wasmill:plugin/handler@0.1.0#on-timer
func onTimer(nameAddress, nameLength, address, length uint32) uint32 {
	enter()
	name, value := liftString(list{nameAddress, nameLength}), liftBytes(list{address, length})
	leave(arena.floor)
	return answer(Plugin.OnTimer(name, value))
}

// What answer lends stays alive until the next call begins.
func answer(outputs []Output, failure *Failure) uint32 {
	busy.Lock()
	defer busy.Unlock()
	if failure != nil {
		*result[failureLayout]() = failureLayout{
			failed:    true,
			permanent: !failure.Transient,
			reason:    lowerText(failure.Error()),
			afterMs:   optional64{failure.After > 0, wholeMs(failure.After)},
		}
		return resultsAt()
	}
	layouts := make([]outputLayout, len(outputs))
	for at := range outputs {
		layouts[at] = lowerOutput(&outputs[at])
	}
	*result[outputsLayout]() = outputsLayout{outputs: lowerSlice(layouts)}
	return resultsAt()
}

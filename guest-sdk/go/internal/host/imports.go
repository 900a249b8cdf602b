package host

import "time"

func ID() string {
	defer leave(enter())
	messageID(resultsAt())
	return liftString(*result[list]())
}

func Session() []byte {
	defer leave(enter())
	messageSession(resultsAt())
	return liftOptional(*result[tagged]())
}

func Key() []byte {
	defer leave(enter())
	messageKey(resultsAt())
	return liftOptional(*result[tagged]())
}

func Headers() []Header {
	defer leave(enter())
	messageHeaders(resultsAt())
	layouts := view[headerLayout](*result[list]())
	headers := make([]Header, len(layouts))
	for at, layout := range layouts {
		headers[at] = Header{liftString(layout.name), liftOptional(layout.value)}
	}
	return headers
}

func TimestampMs() int64 { return messageTimestampMs() }

func Attempt() int { return int(messageAttempt()) }

func OriginOfMessage() (Origin, bool) {
	defer leave(enter())
	messageOrigin(resultsAt())
	layout := result[originLayout]()
	if !layout.some {
		return Origin{}, false
	}
	return Origin{liftString(layout.topic), layout.partition, layout.offset}, true
}

func StateGet(name string) []byte {
	defer leave(enter())
	n := lowerName(name)
	stateGet(n.address, n.length, resultsAt())
	return liftOptional(*result[tagged]())
}

func StateSet(name string, value []byte) {
	defer leave(enter())
	n, v := lowerName(name), lowerSlice(value)
	stateSet(n.address, n.length, v.address, v.length)
}

func StateDelete(name string) {
	defer leave(enter())
	n := lowerName(name)
	stateDelete(n.address, n.length)
}

func StateNames() []string {
	defer leave(enter())
	stateNames(resultsAt())
	names := []string{}
	for _, name := range view[list](*result[list]()) {
		names = append(names, liftString(name))
	}
	return names
}

func TimersSet(name string, delay time.Duration, value []byte) {
	defer leave(enter())
	n, v := lowerName(name), lowerSlice(value)
	timersSet(n.address, n.length, wholeMs(delay), v.address, v.length)
}

func TimersCancel(name string) {
	defer leave(enter())
	n := lowerName(name)
	timersCancel(n.address, n.length)
}

func Send(method, url string, headers [][2]string, body []byte) (Response, error) {
	defer leave(enter())
	pairs := make([][2]list, len(headers))
	for at, header := range headers {
		pairs[at] = [2]list{lowerName(header[0]), lowerName(header[1])}
	}
	m, u, h, b := lowerName(method), lowerName(url), lowerSlice(pairs), lowerSlice(body)
	httpSend(m.address, m.length, u.address, u.length, h.address, h.length, b.address, b.length, resultsAt())

	layout := result[responseLayout]()
	if layout.failed {
		return Response{}, liftFailure(result[failureLayout]())
	}
	response := Response{Status: int(layout.status), Body: liftBytes(layout.body)}
	for _, pair := range view[[2]list](layout.headers) {
		response.Headers = append(response.Headers, [2]string{liftString(pair[0]), liftString(pair[1])})
	}
	return response, nil
}

func CacheGet(name string) []byte {
	defer leave(enter())
	n := lowerName(name)
	cacheGet(n.address, n.length, resultsAt())
	return liftOptional(*result[tagged]())
}

func CacheSet(name string, value []byte) {
	defer leave(enter())
	n, v := lowerName(name), lowerSlice(value)
	cacheSet(n.address, n.length, v.address, v.length)
}

func Log(level Level, text string) {
	defer leave(enter())
	t := lowerText(text)
	logWrite(uint32(level), t.address, t.length)
}

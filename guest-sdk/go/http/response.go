package http

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"wasmill/internal/codec"
	"wasmill/internal/host"
)

// Enough for an API's error message, and not a whole error page.
const excerptBytes = 400

// Response is a response with its whole body.
type Response struct {
	Status int
	// Names and values. A name may repeat.
	Headers [][2]string
	Body    []byte
}

// Header is the value of the first header called name, in any case, or "".
func (r *Response) Header(name string) string {
	for _, header := range r.Headers {
		if strings.EqualFold(header[0], name) {
			return header[1]
		}
	}
	return ""
}

// Text is the body as text. It fails if that is not UTF-8.
func (r *Response) Text() (string, error) { return codec.Text(r.Body, "the response") }

// JSON parses the body into what into points to.
func (r *Response) JSON(into any) error { return codec.JSON(r.Body, "the response", into) }

// Check is the failure that a status other than 2xx stands for.
//
// 408, 425, 429 and 5xx are transient, and wait for Retry-After. So is 401, since keys get rotated,
// a 409 that has Retry-After, and any status in retrying. The rest are permanent.
func (r *Response) Check(retrying ...int) error {
	if r.Status/100 == 2 {
		return nil
	}
	after, asksForRetry := r.RetryAfter()
	failure := &host.Failure{Err: r.summary()}
	if slices.Contains([]int{401, 408, 425, 429}, r.Status) || slices.Contains(retrying, r.Status) ||
		r.Status/100 == 5 || r.Status == 409 && asksForRetry {
		failure.Transient, failure.After = true, after
	}
	return failure
}

// RetryAfter is the wait that Retry-After asks for, in seconds or as a date.
func (r *Response) RetryAfter() (time.Duration, bool) {
	value := strings.TrimSpace(r.Header("retry-after"))
	if seconds, err := strconv.ParseFloat(value, 64); err == nil {
		if seconds >= 0 && seconds < 1e15 {
			// A Duration holds under 300 years.
			return time.Duration(min(seconds, 1e9) * float64(time.Second)), true
		}
		return 0, false
	}
	until, err := time.Parse(time.RFC1123, value)
	if err != nil {
		return 0, false
	}
	// By the server's own clock if it says, so that a difference between clocks does not count.
	sent, err := time.Parse(time.RFC1123, r.Header("date"))
	if err != nil {
		sent = time.Now()
	}
	return max(until.Sub(sent), 0), true
}

func (r *Response) summary() error {
	start := strings.ToValidUTF8(string(r.Body[:min(len(r.Body), excerptBytes)]), "\uFFFD")
	words := strings.FieldsFunc(start, func(c rune) bool { return unicode.IsSpace(c) || unicode.IsControl(c) })
	excerpt := strings.Join(words, " ")
	if excerpt != "" {
		excerpt = ": " + excerpt
	}
	if len(r.Body) > excerptBytes {
		excerpt += "…"
	}
	return fmt.Errorf("HTTP %d%s", r.Status, excerpt)
}

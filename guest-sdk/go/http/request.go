// Package http calls the upstreams that the stage is granted. http://NAME/path addresses the one
// called NAME; the host supplies its real address and secrets.
package http

import (
	"encoding/json"
	"slices"
	"strings"

	"wasmill/internal/host"
)

// Request is a request with its whole body. Each method that changes it returns a copy.
type Request struct {
	method, url string
	headers     [][2]string
	body        []byte
	err         error
}

// New is a request with no headers and no body.
func New(method, url string) Request { return Request{method: method, url: url} }

// Get is a GET request.
func Get(url string) Request { return New("GET", url) }

// Post is a POST request.
func Post(url string) Request { return New("POST", url) }

// Header sets a header, in place of any of that name. The upstream's configured headers win.
func (r Request) Header(name, value string) Request {
	same := func(header [2]string) bool { return strings.EqualFold(header[0], name) }
	r.headers = append(slices.DeleteFunc(slices.Clone(r.headers), same), [2]string{name, value})
	return r
}

// Body sets the body to exactly these bytes.
func (r Request) Body(body []byte) Request {
	r.body = body
	return r
}

// JSON sets the body to value as JSON, with its content type.
func (r Request) JSON(value any) Request {
	r.body, r.err = json.Marshal(value)
	return r.Header("content-type", "application/json")
}

// Send sends it. A status other than 2xx is the error that [Response.Check] gives.
func (r Request) Send() (*Response, error) {
	response, err := r.SendUnchecked()
	if err != nil {
		return nil, err
	}
	return response, response.Check()
}

// SendUnchecked returns a response of any status. A network fault is still a transient error, and
// a URL that is not granted a permanent one.
func (r Request) SendUnchecked() (*Response, error) {
	if r.err != nil {
		return nil, r.err
	}
	response, err := host.Send(r.method, r.url, r.headers, r.body)
	if err != nil {
		return nil, err
	}
	return (*Response)(&response), nil
}

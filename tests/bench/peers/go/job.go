package main

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"time"

	json "github.com/goccy/go-json"
)

// job is a workload, as the benchmark sets it out in the environment.
type job struct {
	input, output string
	// If not empty, a call to it takes the place of the wait.
	url       string
	stages    int
	wait      time.Duration
	failEvery int
	isPaced   bool
	client    *http.Client
}

type chat struct {
	Session string `json:"session"`
	Seq     int    `json:"seq"`
	Sent    int64  `json:"sent"`
	Text    string `json:"text"`
	Length  int    `json:"length"`
}

func jobFromEnvironment() *job {
	number := func(name string) int {
		value, err := strconv.Atoi(os.Getenv(name))
		check(err)
		return value
	}
	return &job{
		input:     os.Getenv("INPUT"),
		output:    os.Getenv("OUTPUT"),
		url:       os.Getenv("URL"),
		stages:    number("STAGES"),
		wait:      time.Duration(number("WAIT_MS")) * time.Millisecond,
		failEvery: number("FAIL_EVERY"),
		isPaced:   number("PER_SECOND") > 0,
		client:    &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: number("SESSIONS")}},
	}
}

// run takes a value through each stage, retrying in place.
func (j *job) run(value []byte) []byte {
	for range j.stages {
		output := j.measure(value, 1)
		for attempt := 2; output == nil; attempt++ {
			// With as much jitter as wasmill gives its back-off.
			time.Sleep((time.Millisecond + rand.N(time.Millisecond)) / 2)
			output = j.measure(value, attempt)
		}
		value = output
	}
	return value
}

// measure parses, maybe waits, and adds a field. It returns nil for a transient failure.
func (j *job) measure(value []byte, attempt int) []byte {
	var parsed chat
	check(json.Unmarshal(value, &parsed))
	if j.failEvery > 0 && parsed.Seq%j.failEvery == 0 && attempt == 1 {
		return nil
	}
	if j.url != "" {
		response, err := j.client.Post(j.url, "application/json", bytes.NewReader(value))
		check(err)
		_, err = io.Copy(io.Discard, response.Body)
		check(err)
		check(response.Body.Close())
	} else if j.wait > 0 {
		time.Sleep(j.wait)
	}
	parsed.Length = len(parsed.Text)
	output, err := json.Marshal(&parsed)
	check(err)
	return output
}

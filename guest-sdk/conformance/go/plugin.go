// The conformance guest. ../suite.toml says what each case must do.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"wasmill"
	"wasmill/cache"
	"wasmill/http"
	"wasmill/log"
	"wasmill/state"
	"wasmill/timers"
)

type Settings struct {
	Greeting string `json:"greeting"`
	Always   string `json:"always"`
	model    string
}

type Chat struct {
	Session string `json:"session"`
	Seq     int    `json:"seq"`
	Text    string `json:"text"`
	Note    string `json:"note"`
}

func init() {
	wasmill.Register(wasmill.Stage[Settings]{Init: prepare, Handle: dispatch, OnTimer: summarize})
}

func main() {}

func prepare(settings *Settings) error {
	if settings.Greeting == "" {
		return errors.New("greeting is missing")
	}
	how := "cached"
	shared, err := cache.GetOrBuild("model", func() ([]byte, error) {
		how = "built"
		return []byte(settings.Greeting), nil
	})
	settings.model = how + " " + string(shared)
	return err
}

func count(message *wasmill.Message, _ *Settings) ([]wasmill.Output, error) {
	clicks, err := state.Update("clicks", func(clicks *int) { *clicks++ })
	if err != nil {
		return nil, err
	}
	if string(message.Value) == "spam" {
		return nil, errors.New("spam does not count")
	}
	return nil, timers.Set("idle", 10*time.Minute, clicks)
}

func summarize(timer *wasmill.Timer, _ *Settings) ([]wasmill.Output, error) {
	clicks, _, err := state.Take[int]("clicks")
	if err != nil {
		return nil, err
	}
	summary := map[string]any{timer.Name: json.RawMessage(timer.Value), "clicks": clicks}
	return wasmill.Emit(wasmill.JSON(summary))
}

func post(message *wasmill.Message, _ *Settings) ([]wasmill.Output, error) {
	request := http.Post("http://api/orders").Header("idempotency-key", message.ID())
	response, err := request.JSON(json.RawMessage(message.Value)).Send()
	if err != nil {
		return nil, err
	}
	var reply any
	err = response.JSON(&reply)
	return []wasmill.Output{wasmill.JSON(reply)}, err
}

var calls int

func dispatch(message *wasmill.Message, settings *Settings) ([]wasmill.Output, error) {
	name := settings.Always
	if name == "" {
		name = string(message.Header("do"))
	}
	switch name {
	case "keep":
		return wasmill.Emit(wasmill.Keep())
	case "drop":
		return nil, nil
	case "copy":
		return wasmill.Emit(nullable(message.Value))
	case "greet":
		var chat Chat
		err := message.JSON(&chat)
		chat.Text = settings.Greeting + ", " + chat.Session + "!"
		return one(wasmill.JSON(chat), err)
	case "text":
		text, err := message.Text()
		return one(wasmill.Bytes([]byte(text)), err)
	case "model":
		return wasmill.Emit(wasmill.Bytes([]byte(settings.model)))
	case "random":
		return wasmill.Emit(wasmill.JSON(rand.Int64()))
	case "describe":
		return wasmill.Emit(describe(message))
	case "shape":
		return shape()
	case "split":
		return split(message)
	case "flaky":
		if message.Attempt() < number(message) {
			return nil, fmt.Errorf("not %w", wasmill.Transient(errors.New("yet")))
		}
		return wasmill.Emit(wasmill.JSON(message.Attempt()))
	case "later":
		if message.Attempt() == 1 {
			return nil, wasmill.RetryAfter(time.Hour, errors.New("come back later"))
		}
		return wasmill.Emit(minutesWaited(message))
	case "explode":
		explode()
	case "count":
		return count(message, settings)
	case "store":
		state.SetBytes("blob", message.Value)
		return wasmill.Emit(nullable(state.GetBytes("blob")))
	case "forget":
		state.Delete("clicks")
		timers.Cancel("idle")
		return wasmill.Emit(wasmill.JSON(state.Names()))
	case "post":
		return post(message, settings)
	case "put":
		return put(message)
	case "get":
		_, err := http.Get(string(message.Value)).Send()
		return one(minutesWaited(message), err)
	case "unchecked":
		return unchecked(message)
	case "speak":
		for _, write := range []func(string, ...any){log.Debugf, log.Infof, log.Warnf, log.Errorf} {
			write("%s", message.Value)
		}
		fmt.Println("printed")
		return nil, nil
	case "sleep":
		time.Sleep(time.Duration(number(message)) * time.Millisecond)
		return wasmill.Emit(wasmill.Keep())
	case "churn":
		calls++
		state.SetBytes("blob", message.Value)
		return wasmill.Emit(wasmill.Bytes(state.GetBytes("blob")).Header("trace", fmt.Append(nil, calls)))
	}
	return nil, fmt.Errorf("there is no case %q", name)
}

func one(output wasmill.Output, err error) ([]wasmill.Output, error) {
	return []wasmill.Output{output}, err
}

func nullable(value []byte) wasmill.Output {
	if value == nil {
		return wasmill.Null()
	}
	return wasmill.Bytes(value)
}

func number(message *wasmill.Message) int {
	n, _ := strconv.Atoi(string(message.Value))
	return n
}

func minutesWaited(message *wasmill.Message) wasmill.Output {
	return wasmill.JSON(int(time.Since(message.Timestamp()).Minutes()))
}

func explode() { panic("boom") }

func describe(message *wasmill.Message) wasmill.Output {
	text := func(value []byte) any {
		if value == nil {
			return nil
		}
		return string(value)
	}
	names := []string{}
	for _, header := range message.Headers() {
		names = append(names, header.Name)
	}
	var origin any
	if at, ok := message.Origin(); ok {
		origin = fmt.Sprintf("%s/%d/%d", at.Topic, at.Partition, at.Offset)
	}
	return wasmill.JSON(map[string]any{
		"id":           message.ID(),
		"session":      text(message.Session()),
		"key":          text(message.Key()),
		"headers":      names,
		"trace":        text(message.Header("trace")),
		"timestamp_ms": message.Timestamp().UnixMilli(),
		"attempt":      message.Attempt(),
		"origin":       origin,
	})
}

func shape() ([]wasmill.Output, error) {
	return wasmill.Emit(
		wasmill.Bytes([]byte("a")).Key([]byte("other")),
		wasmill.Null().Key(nil),
		wasmill.Keep().Header("trace", []byte("new")),
		wasmill.Keep().Headers(wasmill.Header{Name: "twice", Value: []byte("1")}, wasmill.Header{Name: "twice"}),
		wasmill.Keep().Timestamp(time.UnixMilli(1893456000123)),
		wasmill.Keep().Route("side"),
	)
}

func split(message *wasmill.Message) (outputs []wasmill.Output, err error) {
	var items []string
	err = message.JSON(&items)
	for _, item := range items {
		outputs = append(outputs, wasmill.Bytes([]byte(item)))
	}
	return outputs, err
}

func put(message *wasmill.Message) ([]wasmill.Output, error) {
	response, err := http.New("PUT", "http://api/blob").Body(message.Value).Send()
	if err != nil {
		return nil, err
	}
	return wasmill.Emit(wasmill.Bytes(response.Body).Header("kind", []byte(response.Header("X-Kind"))))
}

func unchecked(message *wasmill.Message) ([]wasmill.Output, error) {
	response, err := http.Get(string(message.Value)).SendUnchecked()
	if err != nil {
		return nil, err
	}
	if response.Status != 404 {
		err = response.Check(409)
	}
	return one(wasmill.JSON(response.Status), err)
}

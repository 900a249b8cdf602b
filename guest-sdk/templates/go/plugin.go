package main

import "wasmill"

type Settings struct {
	Greeting string `json:"greeting"`
}

type Chat struct {
	Session string `json:"session"`
	Text    string `json:"text"`
}

func greet(message *wasmill.Message, settings *Settings) ([]wasmill.Output, error) {
	var chat Chat
	if err := message.JSON(&chat); err != nil {
		return nil, err
	}
	chat.Text = settings.Greeting + ", " + chat.Session + "!"
	return wasmill.Emit(wasmill.JSON(chat))
}

func init() { wasmill.Register(wasmill.Stage[Settings]{Handle: greet}) }

func main() {}

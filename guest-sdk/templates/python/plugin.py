from dataclasses import dataclass

from wasmill import Message, Output, stage


@dataclass
class Settings:
    greeting: str


@stage
def greet(message: Message, settings: Settings) -> Output:
    chat = message.json()
    chat["text"] = f"{settings.greeting}, {chat['session']}!"
    return Output.json(chat)

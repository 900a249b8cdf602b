"""Write wasmill stages in Python.

A stage is a function from a `Message` to its outputs, marked with `@stage`. It can use the
modules `state`, `timers`, `http`, `cache` and `log`, each imported as `from wasmill import state`.
"""

from ._failure import Failure, Permanent, Transient
from ._handlers import Outputs, on_timer, stage
from ._message import Header, Message, Origin, Timer
from ._output import Output

__all__ = [
    "Failure",
    "Header",
    "Message",
    "Origin",
    "Output",
    "Outputs",
    "Permanent",
    "Timer",
    "Transient",
    "on_timer",
    "stage",
]

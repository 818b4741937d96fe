"""Reading a pickle without `pickle`: its opcodes are followed here, so nothing in it is imported or called.

Time and memory are bounded by the number of opcodes. A dictionary keeps only the entries with short text keys, which
no file can make slow to hash.
"""

import dataclasses
import pickletools
from collections.abc import Callable, Mapping
from typing import IO, Any

MAX_STEPS = 500_000  # opcodes and entries; a checkpoint has about thirty for each tensor
MAX_NAME = 500  # characters

_VALUES = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT", "STRING", "BINSTRING"),
    *("SHORT_BINSTRING", "UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINBYTES", "SHORT_BINBYTES"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_DICTIONARIES = ("collections.OrderedDict", "collections.Counter")


class Refusal(Exception):
    """What is wrong with a file, as a clause."""


@dataclasses.dataclass(frozen=True)
class Global:
    """A class or function that a pickle names. It is only that name."""

    name: str


@dataclasses.dataclass
class PlainUnpickler:
    """Rebuilds numbers, text, tuples, lists and dictionaries. A malformed pickle raises a built-in error.

    Attributes:
        builders: the other names that a pickle may hold, each with the function that stands for calling it.
        persistent: gives the value of a persistent id.
    """

    builders: Mapping[str, Callable[..., Any]]
    persistent: Callable[[Any], Any]
    _steps: int = 0

    def load(self, file: IO[bytes]) -> Any:
        """The pickle at the file's position, which it leaves at that pickle's end."""
        stack: list[Any] = []
        marks: list[int] = []
        memo: dict[int, Any] = {}

        def top(count: int) -> list[Any]:
            return [stack.pop() for _ in range(count)][::-1]

        def marked() -> list[Any]:
            return top(len(stack) - marks.pop())

        for opcode, argument, _ in pickletools.genops(file):
            self._spend(1)
            value: Any = argument
            match name := opcode.name:
                case "PROTO" | "FRAME" | "STOP":
                    pass
                case _ if name in _VALUES or name in _CONSTANTS:
                    stack.append(_CONSTANTS.get(name, value))
                case "EMPTY_LIST" | "EMPTY_DICT":
                    stack.append([] if name == "EMPTY_LIST" else {})
                case "MARK":
                    marks.append(len(stack))
                case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                    stack.append(tuple(marked() if name == "TUPLE" else top(int(name[-1]))))
                case "APPEND" | "APPENDS":
                    items = top(1) if name == "APPEND" else marked()
                    list.extend(stack[-1], items)
                case "SETITEM" | "SETITEMS":
                    items = top(2) if name == "SETITEM" else marked()
                    dict.update(stack[-1], self._dictionary(list(zip(items[::2], items[1::2], strict=True))))
                case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                    memo[len(memo) if name == "MEMOIZE" else value] = stack[-1]
                case "BINGET" | "LONG_BINGET":
                    stack.append(memo[value])
                case "GLOBAL" | "STACK_GLOBAL":
                    stack.append(self._global(".".join(value.split(" ", 1) if name == "GLOBAL" else top(2))))
                case "REDUCE" | "NEWOBJ":
                    stack.append(self._built(*top(2)))
                case "BUILD":  # attributes, such as a state dict's _metadata
                    stack.pop()
                case "BINPERSID":
                    stack.append(self.persistent(stack.pop()))
                case _:
                    raise Refusal(f"it uses the pickle opcode {name}, which no file of weights needs")
        return stack.pop()

    def _global(self, name: str) -> Global:
        if name not in self.builders and name not in _DICTIONARIES:
            raise Refusal(f"it asks for {name[:80]!r}, and psjax rebuilds only tensors and plain values")
        return Global(name)

    def _built(self, function: Global, arguments: tuple[Any, ...]) -> Any:
        self._spend(len(arguments))
        return (self._dictionary if function.name in _DICTIONARIES else self.builders[function.name])(*arguments)

    def _dictionary(self, entries: Any = ()) -> dict[str, Any]:
        self._spend(len(entries))
        pairs = entries.items() if isinstance(entries, dict) else entries
        return {key: value for key, value in pairs if isinstance(key, str) and len(key) <= MAX_NAME}

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise Refusal(f"its list of contents is longer than the limit of {MAX_STEPS:,} items")

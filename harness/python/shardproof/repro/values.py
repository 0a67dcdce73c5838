"""Writes the values of tensors as expressions.

Values that the case generated become constants of the script. Values that the model derived from
those, as by a cast or a sum, become the same derivation. Trained values cannot be predicted, so the
script records them where they first appear, as a run does.
"""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from typing import Any, Hashable, Sequence

from .names import Names
from .plan import Json, Keys, Style, tensors_of, tree_of
from .source import Constant, Expr, assign, call, chain, flat, list_of, literal, render

# Stands for a trained value that first appears in the failed step, and so may be anything.
ANY = Constant("...")

_FORMATS = {
    **{"bool": "?", "uint8": "B", "int8": "b", "int16": "h", "int32": "i", "int64": "q"},
    **{"float16": "e", "float32": "f", "float64": "d"},
}
# These hold every number up to `_MOST_COUNTED`, so counting makes all their elements differ.
_COUNTING_DTYPES = ("float32", "float64", "int32", "int64")
_MOST_COUNTED = 2**24
_MOST_LISTED_FOR_READING = 32


@dataclass(frozen=True)
class Recording:
    """The place where a trained value first appears."""

    step: int
    state: str
    rank: int
    keys: Keys


def dtype_option(dtype: str) -> dict[str, Expr]:
    return {} if dtype == "float32" else {"dtype": f"torch.{dtype}"}


def subscripts(keys: Keys) -> str:
    return "".join(f"[{literal(key)}]" for key in keys)


def local_shape(region: Sequence[Any]) -> tuple[int, ...]:
    return tuple(sum(length for _, length in runs) for runs in region)


def part_of(whole: str, shape: Sequence[int], region: Sequence[Any]) -> Constant:
    """Returns an expression for the elements of `whole` in the region."""
    if whole is ANY:
        return ANY
    slices = []
    for dim, (size, runs) in enumerate(zip(shape, region)):
        start, length = runs[0]
        slices.append(":" if len(runs) > 1 or length == size else f"{start}:{start + length}")
        if len(runs) > 1:
            whole += f"[{':, ' * dim}{[i for at, n in runs for i in range(at, at + n)]}]"
    while slices and slices[-1] == ":":
        slices.pop()
    return Constant(whole + (f"[{', '.join(slices)}]" if slices else ""))


def _shortest(number: Any, code: str) -> Any:
    """Returns the float with the fewest digits that has the same bits in this format."""
    if code != "f" or not math.isfinite(number) or abs(number) > 1e38:
        return number
    candidates = (float(f"{number:.{digits}g}") for digits in range(1, 10))
    return next(each for each in candidates if struct.pack("f", each) == struct.pack("f", number))


def _shaped(vector: Expr, shape: Sequence[int]) -> Expr:
    return vector if len(shape) == 1 else chain(vector, f".reshape({literal(tuple(shape))})")


def _listed(content: Json) -> Expr:
    data, dtype, shape = bytes.fromhex(content["bytes"]), content["dtype"], content["shape"]
    code, widened = _FORMATS.get(dtype), data
    if dtype == "bfloat16":  # It is the upper half of a float32.
        code, widened = "f", b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2))
    numbers = (
        [_shortest(each, code) for (each,) in struct.iter_unpack(code, widened)] if code else []
    )
    # Only its bytes can give a NaN's payload.
    if code is None or any(map(math.isnan, numbers)):
        raw = call("torch.tensor", list_of(map(str, data)), dtype="torch.uint8")
        return _shaped(chain(raw, f".view(torch.{dtype})"), shape)
    if not shape:
        return call("torch.tensor", literal(numbers[0]), **dtype_option(dtype))
    listed = list_of(map(literal, numbers))
    return _shaped(call("torch.tensor", listed, **dtype_option(dtype)), shape)


class Values:
    def __init__(self, plan: Json, names: Names, style: Style) -> None:
        self._contents: list[Json] = plan["contents"]
        self._names = names
        self._style = style
        self._last_step = plan["steps"][-1]["number"]
        self._next_number = 1
        self._recordings: dict[Hashable, Recording] = {}
        self._variables: dict[Hashable, str] = {}
        self.constants: dict[str, str] = {}  # The statement that defines each.
        self.recorded: set[tuple[int, str]] = set()  # The steps and states that are referred to.
        for step in plan["steps"]:
            self._note_first_appearances(step)

    def _identity(self, position: int) -> Hashable:
        """The plan may list the same values several times."""
        content = self._contents[position]
        own = tuple(content.get(key) for key in ("dtype", "name", "fingerprint", "bytes"))
        return tuple(content["shape"]), own

    def _note_first_appearances(self, step: Json) -> None:
        for job in step.get("jobs", []):
            for name, position in job["weights"].items():
                place = Recording(step["number"], job["name"], step["members"][0], ("model", name))
                self._recordings.setdefault(self._identity(position), place)
        for rank, states in enumerate(step["states"]):
            for name, state in states.items():
                for keys, tensor in tensors_of(tree_of(state)):
                    if "content" in tensor.json:
                        place = Recording(step["number"], name, rank, keys)
                        self._note(tensor.json["content"], place)

    def _note(self, position: int, place: Recording) -> None:
        content, identity = self._contents[position], self._identity(position)
        if content["kind"] == "trained":
            self._recordings.setdefault(identity, place)
        elif content["kind"] in ("generated", "term", "literal"):
            self._define(position, "_".join([place.state, *map(str, place.keys[-2:])]))

    def _define(self, position: int, wish: str) -> str:
        identity = self._identity(position)
        if identity not in self._variables:
            name = self._variables[identity] = self._names.of(identity, wish.upper())
            self.constants[name] = render(assign(name, self._new(self._contents[position])))
        return self._variables[identity]

    def _new(self, content: Json) -> Expr:
        shape, dtype = content["shape"], content["dtype"]
        count, first = math.prod(shape), self._next_number
        if count == 0:
            return call("torch.empty", literal(tuple(shape)), **dtype_option(dtype))
        may_choose = content["kind"] == "generated" and not self._style.is_faithful
        if may_choose and dtype in _COUNTING_DTYPES and first + count < _MOST_COUNTED:
            self._next_number += math.ceil(count / 10) * 10
            start, end = (float(n) if dtype == "float32" else n for n in (first, first + count))
            if not shape:
                return call("torch.tensor", str(start), **dtype_option(dtype))
            return _shaped(call("torch.arange", str(start), str(end), **dtype_option(dtype)), shape)
        if "bytes" in content and not (may_choose and count > _MOST_LISTED_FOR_READING):
            return _listed(content)
        maker = "small_integers" if content["kind"] == "term" or dtype == "bool" else "random_bits"
        return call(maker, literal(tuple(shape)), f"torch.{dtype}", seed=str(len(self.constants)))

    def of(self, position: int) -> Constant:
        """Returns an expression for the whole tensor, on the CPU. It must not be changed."""
        content = self._contents[position]
        kind, dtype = content["kind"], content["dtype"]
        if recording := self._recordings.get(self._identity(position)):
            if recording.step == self._last_step:
                return ANY
            self.recorded.add((recording.step, recording.state))
            file = self.recording_file(recording.step, recording.state, str(recording.rank))
            return Constant(f"torch.load({file}){subscripts(recording.keys)}")
        if kind == "trained":
            return ANY
        if kind in ("generated", "term", "literal"):
            return Constant(self._define(position, "values"))
        shape = literal(tuple(content["shape"]))
        sources = [self.of(source) for source in content.get("sources", [])]
        if any(source is ANY for source in sources):
            return ANY
        if kind == "zero":
            return Constant(flat(call("torch.zeros", shape, **dtype_option(dtype))))
        if kind == "cast":
            return Constant(f"{sources[0]}.to(torch.{dtype})")
        if kind == "sum":
            return Constant(f"({' + '.join(sources)})")
        if kind == "local":
            whole_shape = self._contents[content["sources"][0]]["shape"]
            return part_of(sources[0], whole_shape, content["regions"][0])
        pieces = [f"({each}, {region})" for each, region in zip(sources, content["regions"])]
        return Constant(flat(call("pieced_together", *pieces)))

    def recording_file(self, step: int, state: str, rank: str) -> str:
        return f'f"{{folder}}/{self._names.of(("state", state), state)}_{step}.rank{rank}.pt"'

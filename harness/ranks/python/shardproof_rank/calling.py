"""Turns a `call` request into a call of the subject's function (docs/python-subjects.md)."""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import Any, Callable

from . import trees
from .answers import Skip
from .channel import Json
from .holdings import Held, Holdings
from .subject import functions_of


def _map_location(devices: dict[str, str]) -> str | dict[str, str]:
    return devices["*"] if list(devices) == ["*"] else devices


def _arguments_for(call: Json, holdings: Holdings) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The positional and keyword arguments, except `group`."""
    function = call["function"]
    source = holdings[call["from"]].state if "from" in call else None
    template = holdings[call["into"]].state if call.get("into") in holdings else None
    peer, path = call.get("peer"), call.get("checkpoint")
    positional = {
        "gather": (source,),
        "local": (source,),
        "consolidate": (source, peer),
        "send": (source, peer),
        "recv": (peer,),
        "broadcast": (source, peer),
        "save": (source, path),
        "save_async": (source, path),
        "load": (template, path),
    }[function]

    options: dict[str, Any] = {}
    if function == "gather":
        options.update(to=call.get("to"), cpu_offload=call["cpu_offload"])
    if function == "load":
        options.update(strict=call["strict"], cast=call["cast"])
    elif template is not None:
        options["into"] = template
    if "like" in call:
        options["like"] = holdings[call["like"]].state
    if call["map_location"]:
        options["map_location"] = _map_location(call["map_location"])
    if "replicas_from" in call:
        options["replicas_from"] = call["replicas_from"]
    return positional, {**options, **trees.decode(call["options"])}


def bind(call: Json, subject: ModuleType, holdings: Holdings, group: Any) -> Callable[[], Any]:
    """The subject's function with its arguments."""
    name = call["function"]
    if name == "wait":
        handle, holdings.async_save = holdings.async_save, None
        return lambda: handle.result()
    if name not in functions_of(subject):
        raise Skip(f"the subject has no {name}")
    positional, options = _arguments_for(call, holdings)
    return partial(getattr(subject, name), *positional, **{"group": group, **options})


def keep_result(call: Json, result: Any, holdings: Holdings) -> None:
    if call["function"] == "save_async":
        holdings.async_save = result
    if "into" not in call:
        return
    if call["into"] not in holdings:
        holdings.put(call["into"], Held(result))
    elif result is not None:
        holdings[call["into"]].state = result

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

JOB_FUNCTIONS = ("train", "backward", "freeze", "attach_scheduler", "get_state", "set_state")


def _map_location(devices: dict[str, str]) -> str | dict[str, str]:
    return devices["*"] if list(devices) == ["*"] else devices


def _arguments_for(call: Json, holdings: Holdings) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The positional and keyword arguments, except `group`."""
    function = call["function"]
    source = holdings[call["from"]].state if "from" in call else None
    template = holdings[call["into"]].state if call.get("into") in holdings else None
    if "job" in call:
        source = template = holdings.jobs[call["job"]].parts()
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
    elif call.get("into") in holdings:
        options["into"] = template
    if "like" in call:
        options["like"] = holdings[call["like"]].state
    if call["map_location"]:
        options["map_location"] = _map_location(call["map_location"])
    if "replicas_from" in call:
        options["replicas_from"] = call["replicas_from"]
    return positional, {**options, **trees.decode(call["options"])}


def _bind_to_job(call: Json, holdings: Holdings) -> Callable[[], Any]:
    job = holdings.jobs[call["job"]]
    if call["function"] == "get_state":
        return partial(job.copy_of_state)
    arguments = [call[key] for key in ("steps", "parameter") if key in call]
    if "from" in call:
        arguments.append(holdings[call["from"]].state)
    return partial(getattr(job, call["function"]), *arguments)


def _shows_job(call: Json) -> bool:
    return "job" in call and call["function"] in ("train", "set_state", "load")


def _showing_job(function: Callable[[], Any], job: Any) -> Any:
    return False if function() is False else job.copy_of_state()


def bind(call: Json, subject: ModuleType, holdings: Holdings, group: Any) -> Callable[[], Any]:
    """The subject's function with its arguments."""
    name = call["function"]
    if name == "wait":
        handle = holdings.async_saves.pop(call["checkpoint"])
        return lambda: handle.result()
    if name in JOB_FUNCTIONS:
        function = _bind_to_job(call, holdings)
    elif name in functions_of(subject):
        positional, options = _arguments_for(call, holdings)
        function = partial(getattr(subject, name), *positional, **{"group": group, **options})
    else:
        raise Skip(f"the subject has no {name}")
    if _shows_job(call):
        return partial(_showing_job, function, holdings.jobs[call["job"]])
    return function


def keep_result(call: Json, result: Any, holdings: Holdings) -> None:
    if call["function"] == "save_async":
        holdings.async_saves[call["checkpoint"]] = result
    if _shows_job(call):
        holdings.put(call["job"], Held(result))
    if "into" not in call:
        return
    if call["into"] not in holdings:
        holdings.put(call["into"], Held(result))
    elif result is not None and result is not True:
        holdings[call["into"]].state = result

"""Prints scenario.schema.json: `python3 schema/generate.py > schema/scenario.schema.json`."""

from __future__ import annotations

import json
from typing import Any, Dict

Schema = Dict[str, Any]

TEXT: Schema = {"type": "string"}
NAME: Schema = {"type": "string", "minLength": 1}
FLAG: Schema = {"type": "boolean"}


def ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def either(*choices: Schema) -> Schema:
    return {"anyOf": list(choices)}


def variable(schema: Schema) -> Schema:
    """A matrix value can stand for anything."""
    return schema if schema in (TEXT, NAME) else either(schema, ref("matrix_value"))


def integer(least: int, most: int | None = None) -> Schema:
    return {"type": "integer", "minimum": least, **({"maximum": most} if most else {})}


def fraction(least: float) -> Schema:
    return {"type": "number", "minimum": least, "maximum": 1}


def words(choices: str) -> Schema:
    return {"enum": choices.split()}


def list_of(item: Schema, **limits: int) -> Schema:
    return {"type": "array", "items": variable(item), **limits}


def one_or_many(item: Schema) -> Schema:
    return either(item, list_of(item))


def map_of(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": variable(value)}


def table(required: str = "", /, **keys: tuple[Schema, str]) -> Schema:
    properties = {
        key: {"description": text, **variable(kind)} for key, (kind, text) in keys.items()
    }
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "required": required.split()} if required else schema


RANK = integer(0, 63)
RANKS = one_or_many(RANK)
SHAPE = list_of(integer(0), maxItems=16)
SIZE = either(integer(0), TEXT)
NODE = ref("node")


def spelling(examples: str) -> Schema:
    """Any string, since the parser takes many spellings. An editor offers the examples."""
    return either(words(examples), TEXT)


DEVICE = spelling("cpu meta cuda")
PARAMETER = spelling("embed.weight hidden.weight hidden.bias head.bias spare")
FORM = {
    "dtype": (spelling("float32 bfloat16 float16 int64 bool"), "PyTorch's name, or a short one."),
    "layout": (
        one_or_many(spelling("shard(0) shard(1) replicate partial flat none")),
        "flat, or a placement for each mesh dimension, separated by commas.",
    ),
    "device": (DEVICE, "cpu, meta, cuda or cuda:N."),
    "memory": (words("contiguous transposed channels_last sliced"), "The local tensor's strides."),
}
TOPOLOGY = {
    "ranks": (integer(1, 64), "The number of processes."),
    "members": (RANKS, "The global ranks that take part."),
    "mesh": (SHAPE, "The shape of the device mesh over the members."),
}

# A table with one of these keys is not a dict.
NODES = {
    "tensor": table(
        tensor=(SHAPE, "A tensor of this global shape."),
        shards=(list_of(ref("shard")), "Instead of a layout: boxes that cover each element once."),
        differs=(FLAG, "A plain tensor with other values on each rank."),
        within=(SIZE, "A view of a watched buffer of at least this size."),
        pending=(FLAG, "The output of a collective in flight."),
        parameter=(FLAG, "A torch.nn.Parameter, which it must stay when it is filled."),
        requires_grad=(FLAG, "If false, the Parameter is frozen."),
        values=({}, "The elements, row-major."),
        **FORM,
    ),
    "shapes_from": table(shapes_from=(TEXT, "Tensors shaped as in this checkpoint."), **FORM),
    "repeat": table("item", repeat=(integer(0), "A list of this many."), item=(NODE, "Each one.")),
    "tuple": table(tuple=(list_of(NODE), "A tuple.")),
    "per_rank": table(per_rank=(list_of(NODE), "A different node on each member.")),
    "dict": table(dict=(list_of(list_of(NODE, minItems=2, maxItems=2)), "A dict as pairs.")),
    "tied": table(tied=(TEXT, "The same tensor as at this path.")),
    "none": table(none=({"enum": [True]}, "None.")),
    "bytes": table(bytes=({**TEXT, "pattern": "^([0-9a-fA-F]{2})*$"}, "Bytes, in hex.")),
}

# For each op, its required keys and its optional ones.
OPERATIONS = {
    "blank": ("from into", "layout device dtype memory"),
    "mutate": ("state", ""),
    "drop": ("state", ""),
    "gather": ("from into", "to cpu_offload"),
    "local": ("from into", ""),
    "send": ("from into src dst", "like map_location"),
    "broadcast": ("from into src", "map_location"),
    "consolidate": ("from into to", ""),
    "save": ("from checkpoint", "async replicas_from"),
    "wait": ("", ""),
    "corrupt": ("checkpoint how", "file"),
    "move": ("checkpoint into", ""),
    "load": ("checkpoint into", "strict cast"),
    "restart": ("", "ranks members mesh subject"),
    "train": ("job", "steps"),
    "backward": ("job", ""),
    "freeze": ("job parameter", ""),
    "attach_scheduler": ("job", ""),
    "get_state": ("job into", ""),
    "set_state": ("job from", ""),
}
KEYS_OF_EVERY_STEP = "expect fault options measure busy_stream"
STEP_KEYS = {
    "op": (words(" ".join(OPERATIONS)), "What the step does."),
    "from": (NAME, "The state to read."),
    "into": (NAME, "The result: an existing state is filled in place, a new name gets new memory."),
    "state": (NAME, "The state to change."),
    "to": (RANKS, "The ranks that get the result."),
    "cpu_offload": (FLAG, "Put the result on the CPU."),
    "src": (RANKS, "The sender."),
    "dst": (RANKS, "The receiver."),
    "like": (NAME, "A template for a receive into new memory."),
    "map_location": (either(DEVICE, map_of(DEVICE)), "Where received tensors go."),
    "checkpoint": (NAME, "A name in the case's scratch folder."),
    "async": (FLAG, "Return at once; a wait step finishes the save."),
    "replicas_from": (RANK, "Take this rank's values where replicas differ."),
    "how": (words("flip_bit truncate delete"), "The damage."),
    "file": (words("data index each"), "What is damaged; each tries places in every file."),
    "strict": (FLAG, "If false, load the keys that both sides have."),
    "cast": (FLAG, "Convert to the template's dtypes."),
    "subject": (NAME, "reference, pytorch, tested, or a path relative to the scenario."),
    "job": (NAME, "The training job."),
    "steps": (integer(1, 1000), "How many training steps to take."),
    "parameter": (PARAMETER, "The parameter that gets no more gradients."),
    "expect": (ref("expect"), "What must hold, beyond the contract."),
    "fault": (ref("fault"), "What goes wrong on one rank."),
    "options": (map_of({"type": "object"}), "By subject: passed to it as they are."),
    "measure": (TEXT, "The name under which bench times the step."),
    "busy_stream": (FLAG, "Keep another CUDA stream busy during the call."),
    **FORM,
    **TOPOLOGY,
}


def step() -> Schema:
    variants: list[Schema] = [{"properties": {"op": ref("matrix_value")}}]
    for op, (required, optional) in OPERATIONS.items():
        keys: Schema = {key: {} for key in f"{required} {optional} {KEYS_OF_EVERY_STEP}".split()}
        variant = table(f"op {required}")
        variants.append({**variant, "properties": {"op": words(op), **keys}})
    return {**table("op", **STEP_KEYS), "anyOf": variants}


def node() -> Schema:
    has = {key: {"required": [key]} for key in NODES}
    return either(
        {"type": ["boolean", "number", "string"]},
        {"type": "array", "items": NODE},
        *({**schema, "allOf": [has[key]]} for key, schema in NODES.items()),
        {"type": "object", "additionalProperties": NODE, "not": either(*has.values())},
    )


DEFINITIONS = {
    "matrix_value": {**TEXT, "pattern": r"\$\{[^}]*\}"},
    "node": node(),
    "shard": table(
        "rank offset size",
        rank=(RANK, "Who holds it."),
        offset=(SHAPE, "Where it starts in the whole tensor."),
        size=(SHAPE, "Its shape."),
    ),
    "job": table(
        optimizer=(words("adamw adam sgd"), "sgd has momentum."),
        parallel=(words("ddp zero fsdp1 fsdp2"), "How the ranks share the work."),
        lr=(one_or_many(fraction(0.0001)), "One rate, or one for each parameter group."),
        gamma=(fraction(0.5), "The schedule is initial_lr * gamma ** step."),
        scheduler=(FLAG, "If false, the job starts without one."),
        tied=(FLAG, "If false, the embedding has no second name, head.weight."),
        frozen=(one_or_many(PARAMETER), "The parameters that require no gradient."),
        seed=({"type": "integer"}, "Jobs with the same seed start with the same weights."),
    ),
    "step": step(),
    "expect": table(
        values=({"type": "object"}, "By path: the result's value."),
        local_shapes=(map_of(list_of(SHAPE)), "By path: each member's local shape."),
        device=(DEVICE, "Where every received tensor is."),
        disjoint_from=(NAME, "A state with which no received tensor shares memory."),
        equal_to=(NAME, "A state that the result equals, bit for bit."),
        max_extra_memory=(one_or_many(SIZE), "The most that a rank's resident memory may rise."),
        max_extra_device_memory=(one_or_many(SIZE), "The same for GPU memory."),
        error=(
            words(
                "missing_key unexpected_key shape_mismatch dtype_mismatch replica_mismatch "
                "unsupported not_found corrupt io peer_lost timeout"
            ),
            "Every participating rank raises this.",
        ),
        message=(TEXT, "A regular expression that every rank's error matches."),
        may_refuse=(FLAG, "A refusal on every rank also passes."),
    ),
    "fault": {
        **table(
            "rank action",
            rank=(RANK, "Whom it strikes."),
            action=(words("delay kill stop enospc eio short_write power_cut"), "What happens."),
            at=(words("start write fsync rename create remove any"), "The kind of call."),
            nth=(either(integer(1), words("each")), "Which such call; each tries them all."),
            ms=(integer(0), "The length of a delay."),
        ),
        "anyOf": [{"required": ["ms"]}, {"properties": {"action": {"not": words("delay")}}}],
    },
    "known_failure": table(
        "subject step verdict reason",
        subject=(NAME, "reference, pytorch, or a file's stem."),
        torch=(one_or_many(TEXT), 'A range of releases, such as ">=2.3,<2.4".'),
        python=(one_or_many(TEXT), "A range of Python versions."),
        backend=(words("gloo nccl"), "Only under this backend."),
        matrix=({"type": "object"}, "Only for these matrix values."),
        step=(integer(1), "Where it must fail, counted from 1."),
        verdict=(one_or_many(words("wrong error hang crash")), "How it must fail."),
        path=(one_or_many(TEXT), "A glob that covers all that is wrong."),
        exception=(TEXT, "For an error: a regular expression that the exception matches."),
        reason=(NAME, "The cause."),
        by_design=(FLAG, "The behaviour is documented."),
    ),
}
SCENARIO = table(
    "description step",
    description=(TEXT, "One sentence."),
    source=(TEXT, "The URL of the report behind the scenario."),
    timeout=({"type": "number", "minimum": 0, "exclusiveMinimum": True}, "Seconds for a step."),
    matrix=(map_of({"type": "array", "minItems": 1}), "A case for each combination of values."),
    state=(map_of(NODE), "The states that the ranks start with, by name."),
    job=(map_of(ref("job")), "Training jobs, by name."),
    step=(list_of(ref("step"), minItems=1), "What the ranks do, in order."),
    known_failure=(list_of(ref("known_failure")), "Failures that are recorded."),
    **TOPOLOGY,
)

if __name__ == "__main__":
    head = {"$schema": "http://json-schema.org/draft-04/schema#", "title": "shardproof scenario"}
    print(json.dumps({**head, **SCENARIO, "definitions": DEFINITIONS}, separators=(",", ":")))

"""A subject whose `local` evaluates the step's `code`, to return or raise anything at all."""

import collections

import numpy
import torch
from torch.distributed.checkpoint import CheckpointException


def throw(error, cause=None):
    raise error from cause


def from_dcp(error):
    throw(CheckpointException("read", {0: (error, [])}))


def cycle():
    items = []
    items.append(items)
    return items


def freed():
    tensor = torch.ones(4)
    tensor.untyped_storage().resize_(0)
    return tensor


def local(state, code, **options):
    return eval(code, {**globals(), "collections": collections, "numpy": numpy, "state": state})


def load(state, path, **options):
    return {"state": state, "path": path, "options": sorted(options)}

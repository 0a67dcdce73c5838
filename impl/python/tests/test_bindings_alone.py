"""The bindings in one process, without torch.distributed."""

import collections
import copy
import importlib
import os
import pickle
import sys
import threading

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn

import shardproof_torch as st

Point = collections.namedtuple("Point", "x y")


def refusal(function, *arguments, **keywords):
    with pytest.raises(st.Error) as raised:
        function(*arguments, **keywords)
    return f"{raised.value.kind}: {raised.value}"


def trained(steps):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 4])
    for _ in range(steps):
        model(torch.randn(5, 3)).square().sum().backward()
        optimizer.step()
        scheduler.step()
    return {"model": model, "optim": optimizer, "more": [{"scheduler": scheduler}]}


def assert_same_training(a, b):
    torch.testing.assert_close(a["model"].state_dict(), b["model"].state_dict(), rtol=0, atol=0)
    a_optim, b_optim = a["optim"].state_dict(), b["optim"].state_dict()
    torch.testing.assert_close(a_optim["state"], b_optim["state"], rtol=0, atol=0)
    assert a_optim["param_groups"] == b_optim["param_groups"]


def test_fresh_stateful_objects_at_any_depth_get_all_that_was_saved(tmp_path):
    saved, fresh = trained(2), trained(0)
    objects = [fresh["model"], fresh["optim"], fresh["more"][0]["scheduler"]]
    st.save(saved, checkpoint_id=tmp_path)
    assert st.load(fresh, checkpoint_id=tmp_path) is fresh
    assert [fresh["model"], fresh["optim"], fresh["more"][0]["scheduler"]] == objects
    assert_same_training(saved, fresh)
    assert objects[2].state_dict() == saved["more"][0]["scheduler"].state_dict()
    assert type(objects[2].milestones) is collections.Counter


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_each_reads_what_the_other_has_written(tmp_path):
    saved = {key: value for key, value in trained(2).items() if key != "more"}
    dcp.save(saved, checkpoint_id=tmp_path / "theirs")
    st.save(saved, storage_writer=dcp.FileSystemWriter(tmp_path / "ours"))
    for load, name, steps in ((st.load, "theirs", 0), (dcp.load, "ours", 1)):
        other = {key: value for key, value in trained(steps).items() if key != "more"}
        load(other, storage_reader=dcp.FileSystemReader(tmp_path / name))
        assert_same_training(saved, other)


def test_an_optimizer_of_other_parameters_is_refused_and_left_alone(tmp_path):
    st.save({"optim": trained(1)["optim"]}, checkpoint_id=tmp_path)
    fresh = torch.optim.AdamW(nn.Linear(3, 4).parameters()).state_dict()
    before = copy.deepcopy(fresh)
    message = refusal(st.load, {"optim": fresh}, checkpoint_id=tmp_path)
    assert message.startswith("unexpected_key") and "'optim/state/2'" in message
    assert fresh == before


def test_only_whole_top_level_keys_may_be_left_out(tmp_path):
    st.save({"model": {"a": 1, "b": 2}, "other": 3}, checkpoint_id=tmp_path)
    model = {"model": {"a": 0, "b": 0}}
    assert st.load(model, checkpoint_id=tmp_path) == {"model": {"a": 1, "b": 2}}
    assert "'other'" in refusal(st.load, model, checkpoint_id=tmp_path, skip_other_keys=False)
    assert "'model/b'" in refusal(st.load, {"model": {"a": 0}}, checkpoint_id=tmp_path)
    partial = dcp.DefaultLoadPlanner(allow_partial_load=True)
    own = {"model": {"a": 0}, "own": [1, {2}]}
    assert st.load(own, checkpoint_id=tmp_path, planner=partial) == {**own, "model": {"a": 1}}
    assert own["own"] == [1, {2}]


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_any_python_value_comes_back(tmp_path):
    values = {
        "array": np.arange(3, dtype=np.int16),
        "random": np.random.RandomState(1).get_state(),
        "set": {"a", "b", frozenset({1})},
        "big": -(2**70),
        "surrogate": "\ud800",
        "dtype": torch.bfloat16,
        "point": Point(1, torch.arange(2.0)),
        "odd keys": {(1, 2): torch.ones(1), 0.5: None},
        "float64": np.float64(0.1),
        "deque": collections.deque([1], maxlen=3),
    }
    st.save(values, checkpoint_id=tmp_path)
    by_pytorch = dict.fromkeys(values)
    dcp.load(by_pytorch, checkpoint_id=tmp_path)
    for loaded in (
        st.load(None, checkpoint_id=tmp_path),
        st.load(dict.fromkeys(values), checkpoint_id=tmp_path),
        by_pytorch,
    ):
        assert {**loaded, "set": None}.__repr__() == {**values, "set": None}.__repr__()
        assert loaded["set"] == values["set"]


def test_a_load_is_in_place_and_autograd_notices(tmp_path):
    layer = nn.Linear(2, 2)
    st.save({"layer": nn.Linear(2, 2)}, checkpoint_id=tmp_path)
    address = layer.weight.data_ptr()
    loss = layer(torch.ones(1, 2, requires_grad=True)).sum()
    st.load({"layer": layer.state_dict()}, checkpoint_id=tmp_path)
    assert layer.weight.data_ptr() == address
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_module_on_the_meta_device_keeps_its_ties_and_its_optimizer(tmp_path):
    def job(device):
        model = nn.Sequential(nn.Linear(2, 2, device=device), nn.Linear(2, 2, device=device))
        model[1].weight = model[0].weight
        return {"model": model, "adam": torch.optim.Adam(model.parameters())}

    def train(state):
        state["adam"].zero_grad()
        state["model"](torch.ones(2)).sum().backward()
        state["adam"].step()

    saved, empty = job("cpu"), job("meta")
    train(saved)
    st.save(saved, checkpoint_id=tmp_path)
    st.load(empty, checkpoint_id=tmp_path)
    train(saved)
    train(empty)
    assert empty["model"][1].weight is empty["model"][0].weight
    assert torch.equal(empty["model"][1].weight, saved["model"][1].weight)


def test_moments_of_another_shape_are_refused(tmp_path):
    st.save({"optim": trained(1)["optim"]}, checkpoint_id=tmp_path)
    other = torch.optim.AdamW(list(trained(0)["model"].parameters())[::-1])
    message = refusal(st.load, {"optim": other}, checkpoint_id=tmp_path)
    assert message.startswith("shape_mismatch") and "'optim/state/0/exp_avg'" in message


def test_a_generator_and_the_tensors_of_a_pickled_dict_are_filled_in_place(tmp_path):
    saved = {"rng": torch.Generator().manual_seed(5), "odd": {(0, 1): [torch.ones(2)]}}
    st.save(saved, checkpoint_id=tmp_path)
    generator, tensor = torch.Generator(), torch.zeros(2)
    st.load({"rng": generator, "odd": {(0, 1): [tensor]}}, checkpoint_id=tmp_path)
    assert generator.initial_seed() == 5 and tensor.tolist() == [1, 1]


def test_the_gil_is_released(tmp_path):
    state = {"w": torch.zeros(1 << 24)}
    st.save(state, checkpoint_id=tmp_path)
    seen, stop = set(), threading.Event()
    main = threading.get_ident()

    def watch():
        while not stop.wait(0.0001):
            frame = sys._current_frames()[main]
            seen.add((os.path.basename(frame.f_code.co_filename), frame.f_code.co_name))

    watcher = threading.Thread(target=watch)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a call that releases the GIL lets the watcher run.
    try:
        watcher.start()
        for _ in range(50):
            st.save(state, checkpoint_id=tmp_path)
            st.load(state, checkpoint_id=tmp_path)
            if {("checkpoint.py", "save"), ("checkpoint.py", "operation")} <= seen:
                break
        else:
            pytest.fail(f"the other thread ran only in {seen}")
    finally:
        sys.setswitchinterval(interval)
        stop.set()
        watcher.join()


def test_a_save_or_a_load_comes_after_an_earlier_async_save(tmp_path):
    first = st.async_save({"w": torch.zeros(1 << 22)}, checkpoint_id=tmp_path)
    assert not first.cancel()
    st.save({"w": torch.ones(1)}, checkpoint_id=tmp_path)
    assert first.done() and first.result() is None
    assert st.load(None, checkpoint_id=tmp_path)["w"].tolist() == [1]
    st.async_save({"w": torch.zeros(1 << 22)}, checkpoint_id=tmp_path)
    assert len(st.load(None, checkpoint_id=tmp_path)["w"]) == 1 << 22


def test_a_failed_background_write_is_logged_and_raised_by_the_future(tmp_path, caplog):
    (tmp_path / "file").touch()
    future = st.async_save({"n": 1}, checkpoint_id=tmp_path / "file/ckpt")
    assert refusal(future.result).startswith("io: async_save")
    assert "file/ckpt was not saved" in caplog.text
    assert pickle.loads(pickle.dumps(future.exception())).kind == "io"


class OwnPlanner(dcp.DefaultSavePlanner):
    pass


def holding_itself():
    items = []
    items.append(items)
    return {"loop": items}


@pytest.mark.parametrize(
    ("state", "arguments", "words"),
    [
        ({"f": [lambda: 0]}, {}, "'f/0': .*pickle"),
        (holding_itself(), {}, "holds itself"),
        ({"s": torch.eye(2).to_sparse()}, {}, "'s' is not a strided tensor"),
        ({"m": nn.ReLU().state_dict}, {}, "'m': it is the method state_dict"),
        ([1], {}, "a checkpoint holds a dict"),
        ({}, {"checkpoint_id": None}, "needs checkpoint_id"),
        ({}, {"checkpoint_id": "s3://bucket/ckpt"}, "not the path of a folder"),
        ({}, {"planner": OwnPlanner()}, "OwnPlanner cannot be used"),
        ({}, {"key_rule": "2.2"}, "key_rule is '2.2'"),
        ({}, {"replicas_from": 1}, "rank 1 is not in the group"),
    ],
)
def test_what_cannot_be_saved_is_named_and_leaves_no_folder(tmp_path, state, arguments, words):
    with pytest.raises(st.Error, match=words):
        st.save(state, **{"checkpoint_id": tmp_path / "ckpt", **arguments})
    assert not (tmp_path / "ckpt").exists()


def test_a_writer_may_forbid_overwriting(tmp_path):
    writer = dcp.FileSystemWriter(tmp_path, overwrite=False)
    st.save({"n": 1}, storage_writer=writer)
    assert "overwrite is False" in refusal(st.save, {"n": 2}, storage_writer=writer)
    assert st.load(None, checkpoint_id=tmp_path) == {"n": 1}


def test_another_pytorch_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.99.0")
    with pytest.raises(ImportError, match=r"but this is 2\.99\.0"):
        importlib.reload(importlib.import_module("shardproof_torch._version_check"))

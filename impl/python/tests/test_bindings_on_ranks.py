"""What the scenarios cannot ask of the bindings, on two forked ranks."""

import functools
import os
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Shard, distribute_tensor

import shardproof_torch as st


def on_two_ranks(test):
    """Runs the test's body as each rank. It gets the rank's number and a folder."""

    def run(rank, folder):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        store, timeout = f"file://{folder}/store", timedelta(seconds=60)
        dist.init_process_group("gloo", store, timeout, world_size=2, rank=rank)
        test(rank, folder / "ckpt")
        dist.barrier()
        dist.destroy_process_group()

    @functools.wraps(test, assigned=("__name__",))
    def on_ranks(tmp_path):
        torch.multiprocessing.start_processes(run, (tmp_path,), 2, start_method="fork")

    del on_ranks.__wrapped__
    return on_ranks


def rows(value, placement=None):
    local = torch.full((2, 3), float(value))
    return DTensor.from_local(local, init_device_mesh("cpu", (2,)), [placement or Shard(0)])


@on_two_ranks
def test_the_callers_group_carries_nothing_of_ours(rank, folder):
    state = {"w": rows(rank)}
    before = dist.group.WORLD._get_sequence_number_for_group()
    st.save(state, checkpoint_id=folder)
    st.gather(state)
    assert dist.group.WORLD._get_sequence_number_for_group() == before
    futures = [st.async_save({**state, "n": n}, checkpoint_id=folder) for n in range(5)]
    total = torch.ones(1)
    for _ in range(10):
        dist.all_reduce(total)
        st.gather(state)
    futures[-1].result()
    assert total.item() == 1024 and st.load({"n": 0}, checkpoint_id=folder) == {"n": 4}


@on_two_ranks
def test_an_exception_on_one_rank_is_raised_on_all(rank, folder):
    class Loader:
        def state_dict(self):
            return {"position": 1 // (1 - rank)}

        def load_state_dict(self, state):
            raise AssertionError("nothing was loaded")

    class Picky:
        def state_dict(self):
            return {"n": 1}

        def load_state_dict(self, state):
            assert rank == 0, "it is too picky"

    for call in (st.save, st.async_save, st.load):
        with pytest.raises(st.Error, match="on rank 1: 'data': ZeroDivisionError") as raised:
            call({"data": Loader()}, checkpoint_id=folder)
        assert isinstance(raised.value.__cause__, ZeroDivisionError) == (rank == 1)
    with pytest.raises(st.Error, match=r"save.*load|load.*save"):
        (st.save if rank else st.load)({}, checkpoint_id=folder)
    st.save({"data": Picky()}, checkpoint_id=folder)
    with pytest.raises(st.Error, match="on rank 1: AssertionError: it is too picky"):
        st.load({"data": Picky()}, checkpoint_id=folder)


@on_two_ranks
def test_a_dtensors_own_version_advances_only_if_it_is_filled(rank, folder):
    st.save({"w": rows(1)}, checkpoint_id=folder)
    state = {"w": rows(0), "other": rows(0)}
    before = {key: value._version for key, value in state.items()}
    st.load(state, checkpoint_id=folder, strict=False)
    assert state["w"]._version > before["w"] and state["other"]._version == before["other"]


@on_two_ranks
def test_what_would_be_saved_wrongly_is_refused(rank, folder):
    with pytest.raises(st.Error, match=r"'w': it is placed as Partial\(avg\)"):
        st.save({"w": rows(1, Partial("avg"))}, checkpoint_id=folder)
    with pytest.raises(st.Error, match="'w': it holds a DTensor"):
        st.save({"w": {0.5: rows(1)}}, checkpoint_id=folder)
    with pytest.raises(st.Error, match="'rng'") as raised:
        st.save({"rng": {rank, 7}}, checkpoint_id=folder)
    assert raised.value.kind == "replica_mismatch"


@on_two_ranks
def test_equal_objects_are_equal_however_they_were_built(rank, folder):
    words = [f"word{i}" for i in range(50)]
    repeated = [words[0], words[0]] if rank else [words[0], "".join(["word", "0"])]
    state = {"set": set(words[:: 1 - 2 * rank]), "odd": {0.5: repeated}}
    st.save(state, checkpoint_id=folder)
    assert st.load(None, checkpoint_id=folder) == state


@on_two_ranks
def test_a_rank_outside_a_tensors_mesh_holds_nothing_of_it(rank, folder):
    mesh = DeviceMesh("cpu", [1])
    state = {"w": DTensor.from_local(torch.arange(3.0), mesh, [Shard(0)], shape=(3,), stride=(1,))}
    st.save(state, checkpoint_id=folder)
    assert st.gather(state)["w"].tolist() == [0, 1, 2]
    assert st.load(None, checkpoint_id=folder)["w"].tolist() == [0, 1, 2]


@on_two_ranks
def test_a_fresh_optimizer_gets_entries_that_are_sharded_as_its_parameters(rank, folder):
    def optimizer(placement):
        whole = distribute_tensor(torch.ones(4, 2), init_device_mesh("cpu", (2,)), [placement])
        return torch.optim.Adam([whole.requires_grad_()])

    def step(each):
        (parameter,) = each.param_groups[0]["params"]
        parameter.grad = parameter.detach() * 2
        each.step()
        return each.state[parameter]

    trained = optimizer(Shard(0))
    step(trained)
    st.save({"optim": trained}, checkpoint_id=folder)
    for strict in (True, False):
        fresh = optimizer(Shard(1))
        st.load({"optim": fresh}, checkpoint_id=folder, strict=strict)
        entry = step(fresh)
        assert entry["step"] == 2 and entry["exp_avg"].placements == (Shard(1),)
        torch.testing.assert_close(entry["exp_avg"].full_tensor(), torch.full((4, 2), 0.38))
    st.save({"optim": trained, "w": rows(0)}, checkpoint_id=folder)
    with pytest.raises(st.Error, match=r"'optim/state/0'.*pass the optimizer itself"):
        st.load({"optim": optimizer(Shard(0)).state_dict(), "w": rows(0)}, checkpoint_id=folder)


@on_two_ranks
def test_another_number_of_ranks_can_load_all_but_the_per_rank_leaves(rank, folder):
    st.save({"w": rows(3), "rng": rank}, checkpoint_id=folder, keep_per_rank="rng")
    alone = {"checkpoint_id": folder, "no_dist": True}
    assert st.load({"w": torch.zeros(4, 3)}, **alone)["w"].sum() == 36
    for state in (None, {"w": torch.zeros(4, 3), "rng": 0}):
        with pytest.raises(st.Error, match="saved by a group of 2"):
            st.load(state, **alone)

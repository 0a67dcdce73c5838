"""What `bench` reports for a GPU, on the stand-in device."""

from driver import GATHER, ON_GPUS, SCENARIOS


def bench(cli, text):
    arguments = [cli.write(text), *ON_GPUS, "--repetitions", 1]
    run = cli.run(*arguments, command="bench")
    assert run.verdicts == ["pass"], run.output
    run.figures = {figure["name"]: figure for figure in run.cases[0]["measurements"]}
    return run


def test_the_gpu_benchmark_runs_in_miniature_and_is_marked(cli):
    text = (SCENARIOS / "bench/gpu/decoder.toml").read_text()
    for size, small in {"4096": "64", "32000": "128", "11008": "96", "1, 8, 32": "1"}.items():
        text = text.replace(size, small)
    run = bench(cli, text)
    assert len(run.figures) == 7, run.output
    assert all(each["stand_in"] and each["floor_seconds"] for each in run.figures.values())
    gathered = run.figures["gather_all"]
    assert gathered["extra_device_bytes"] >= gathered["bytes"]
    assert run.figures["gather_one"]["extra_device_bytes"] < gathered["bytes"]
    copies = run.document["environment"]["device_copy_floors"]
    assert set(copies) == {"device_to_host", "host_to_device", "device_to_device"}
    assert "timings of a stand-in device" in run.output


def test_new_device_memory_is_new_although_an_earlier_step_freed_as_much(cli):
    first = GATHER.replace("4, 2", "1024, 1024")
    again = '[[step]]\nop = "drop"\nstate = "whole"\n' + GATHER[GATHER.index("[[step]]") :]
    figure = bench(cli, first + again + 'measure = "again"').figures["again"]
    assert figure["extra_reserved_device_bytes"] >= figure["bytes"]


def test_neither_the_floor_nor_the_library_sleeps_in_nccls_wait(cli, monkeypatch):
    monkeypatch.setenv("STAND_IN_FORBIDS_SLEEPING", "1")
    figure = bench(cli, GATHER + 'measure = "gather"').figures["gather"]
    assert figure["floor_seconds"]

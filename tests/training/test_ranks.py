"""Two real processes under torchrun, on loopback. Run as a script, this file is what they execute."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import flawlens
from flawlens.training import loop
from flawlens.training.launch import rank
from flawlens.training.plan import Plan
from flawlens.training.stepping import Objective

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the name of the loopback interface is Linux's")


def fit_constant(checkpoint, seconds=0, **settings):
    """One process wants 0.2 and the other 0.6, so only a mean of their gradients leads to 0.4."""
    network, drawn = torch.nn.Linear(1, 1, bias=False), []
    torch.nn.init.zeros_(network.weight)

    def draw(rng):
        drawn.append(rng.random())
        return np.ones((1, 1), np.float32), np.full((1, 1), (0.2, 0.6)[rank()], np.float32)

    plain = {"optimizer": "sgd", "momentum": 0, "weight_decay": 0, "warmup": 0, "schedule": "constant"}
    objective = Objective(draw, torch.nn.functional.mse_loss, [draw(np.random.default_rng(0))])
    history = loop.fit(network, objective, Plan(**plain | settings), seconds=seconds, checkpoint=checkpoint)
    return {"weight": network.weight.item(), "rate": history.learning_rate, "losses": history.losses, "drawn": drawn}


def work(folder):
    def train(name):
        config = {"crop": 64, "context": 1}
        return flawlens.train(folder / "data", folder / name, steps=3, from_scratch=True, config=config, device="cpu")

    def interrupt_the_third(*arguments, seed, **options):
        if seed[1] == 2:
            raise KeyboardInterrupt
        return take_step(*arguments, seed=seed, **options)

    take_step, loop.CHECKPOINT_SECONDS = loop.take_step, 0
    results = {"unbroken": train("unbroken").card.file_hashes}
    loop.take_step = interrupt_the_third
    with pytest.raises(KeyboardInterrupt):
        train("resumed")
    loop.take_step = take_step
    results["resumed"] = train("resumed").card.file_hashes
    results["one step"] = fit_constant(folder / f"step-{rank()}", steps=1, learning_rate=0.1)
    if rank():
        real = time.monotonic
        time.monotonic = lambda: 50 * real()
    results["timed"] = fit_constant(folder / "timed", seconds=0.3, learning_rate="find")
    (folder / f"{rank()}.json").write_text(json.dumps(results))


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    from specimens import write_spotted

    folder = tmp_path_factory.mktemp("ranks")
    write_spotted(folder / "data")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    done = subprocess.run(
        [*torchrun, f"--master-port={port}", __file__, folder],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return folder, done.stderr, *(json.loads((folder / f"{number}.json").read_text()) for number in (0, 1))


def test_gradients_are_averaged_over_batches_that_differ(ran):
    leader, other = (results["one step"] for results in ran[2:])
    assert leader["weight"] == other["weight"] == pytest.approx(0.1 * 2 * 0.4)
    assert leader["losses"] == pytest.approx([(0.2**2 + 0.6**2) / 2])
    assert leader["drawn"][-1] != other["drawn"][-1]


def test_processes_with_different_clocks_agree_on_the_rate_and_the_end(ran):
    leader, other = (results["timed"] | {"drawn": None} for results in ran[2:])
    assert leader == other


def test_only_the_leader_talks_and_writes(ran):
    folder, said = ran[:2]
    assert said.count("in 2 processes") == 3
    assert [path.name for path in folder.glob("step-*")] == ["step-0"]
    assert not list(folder.glob("*checkpoint*"))


def test_a_resumed_run_gives_the_model_of_an_unbroken_one(ran):
    _, said, leader, other = ran
    assert "Resuming from step 2" in said
    assert leader["resumed"] == leader["unbroken"] == other["resumed"]


if __name__ == "__main__":
    work(Path(sys.argv[1]))

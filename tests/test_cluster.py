"""A local two-worker Dask cluster gives the same results, also when a worker dies, or else an error."""

import os
import signal
import threading
import time

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import bncore as bn
from bncore._runtime import cluster

pytestmark = pytest.mark.filterwarnings("ignore")


def local_cluster(workers):
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    )


@pytest.fixture
def client():
    """A new cluster for each test: LocalCluster drops a worker for good if it is down again 15 s after it died."""
    with local_cluster(2) as workers, Client(workers) as client:
        yield client


@pytest.fixture
def on_cluster(client, monkeypatch):
    monkeypatch.setenv("BNCORE_SCHEDULER", client.scheduler.address)


def death_once(folder):
    """A function that kills the first process to call it, and only that one."""

    def die():
        try:
            (folder / "killed").mkdir()
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    return die


def jobs():
    rows = bn.datasets.network("asia").sample(500, seed=0)

    def swarm(rows, seed):
        return bn.learn(rows, "sapso", seed=seed, particles=8, iterations=10).history.tolist()

    return {
        "folds": lambda: bn.cross_validate(rows, "hc", k=12).to_dict(),
        "bootstrap": lambda: bn.bootstrap(rows, "hc", replicates=12).to_dict(),
        "swarms": lambda: bn.repeat(swarm, range(12), bn.Data(rows)),
    }


@pytest.mark.parametrize("job", ["folds", "bootstrap", "swarms"])
def test_results_equal_one_process_even_if_a_worker_is_killed(job, client, monkeypatch, tmp_path):
    die = death_once(tmp_path)

    class Killer(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if (start, finish) == ("executing", "memory"):
                die()

    run = jobs()[job]
    alone = run()
    monkeypatch.setenv("BNCORE_SCHEDULER", client.scheduler.address)
    assert run() == alone
    client.register_plugin(Killer())
    assert run() == alone
    assert (tmp_path / "killed").exists()


def test_shared_data_reaches_each_worker_once(client):
    class Shared:
        def __reduce__(self):
            return eval, ("__import__('uuid').uuid4().hex",)  # a new name each time it is unpickled

    with joblib.parallel_config(backend="dask"):
        seen = set(bn.repeat(lambda shared, _: (os.getpid(), shared), range(40), Shared()))
    assert os.getpid() not in dict(seen)
    assert len(seen) == len(dict(seen))


def test_large_items_outlive_a_worker(on_cluster, tmp_path):
    die = death_once(tmp_path)
    items = [np.full(5000, number) for number in range(8)]
    assert bn.repeat(lambda _, item: die() or item[0], items) == list(range(8))
    assert (tmp_path / "killed").exists()


def test_items_come_back_whole_and_in_order(on_cluster):
    items = [(abs, -1), {"a": [1]}, [], None, *range(1001)]  # to Dask, the first looks like a task
    assert bn.repeat(lambda _, item: item, items) == items
    assert bn.repeat(lambda _, item: item, []) == []


def test_a_piece_that_kills_every_worker_is_an_error(client, on_cluster):
    client.cluster.scheduler.allowed_failures = 0  # so that no restart is needed
    with pytest.raises(RuntimeError, match="more memory"):
        bn.repeat(lambda *_: os.kill(os.getpid(), signal.SIGKILL), [0])


def test_what_cannot_be_pickled_is_an_error(on_cluster):
    lock = threading.Lock()
    for arguments in [(lambda *_: lock.locked(), [0]), (max, [lock]), (max, [0], lock)]:
        with pytest.raises(TypeError, match="must be picklable"):
            bn.repeat(*arguments)
    with pytest.raises(TypeError, match="lock"):
        bn.repeat(lambda *_: threading.Lock(), [0])


def test_a_failure_is_raised_and_withdraws_the_other_pieces(client):
    with joblib.parallel_config(backend="dask"), pytest.raises(ZeroDivisionError) as failure:
        bn.repeat(lambda _, item: 1 / item, range(40))
    for _ in range(600):
        if client.cluster.scheduler.tasks:
            time.sleep(0.1)
    assert not client.cluster.scheduler.tasks, failure


def test_a_scheduler_without_workers_is_an_error(monkeypatch):
    monkeypatch.setattr(cluster, "FIRST_WORKER_SECONDS", 0.1)
    with local_cluster(0) as empty:
        monkeypatch.setenv("BNCORE_SCHEDULER", empty.scheduler_address)
        with pytest.raises(TimeoutError, match=f"dask worker {empty.scheduler_address}"):
            bn.repeat(max, [0], 1)

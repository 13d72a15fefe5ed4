"""However a study's work is divided or interrupted, its summary is the same."""

import errno
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import polars as pl
import pytest

import jaxenc as je
from jaxenc.studies import run, workers

STUDY = {
    "model": "icc",
    "hypotheses": ["rho = 0", "rho > 0"],
    "replicates": 100_000,
    "seed": 1,
    "grid": {"covariates": [[], [0.5]], "clusters": [20], "cluster_size": [3], "rho": [0.0, 0.5]},
}
SMALL = STUDY | {"replicates": 5000}
SAMPLED = {
    "model": "anova",
    "hypotheses": "group[1] < group[2] < group[3]",
    "method": "count",
    "draws": 500,
    "replicates": 100,
    "grid": {"means": [0, 0.3, 0.6], "n_per_group": [5, 10, 15, 20]},
}


def summary(folder):
    return (folder / "summary.csv").read_bytes()


def chunks(folder):
    return sorted(folder.glob("chunks/*.npz"))


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(folder.rglob("*")), {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files
    }


def launch(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", f"import jaxenc as je\n{code}"], env=os.environ | environment
    )


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    je.run_study(STUDY, folder)
    return folder


@pytest.mark.parametrize("chunk_size", [1, 10**6])
def test_chunk_size_changes_nothing(whole, tmp_path, chunk_size):
    je.run_study(STUDY, tmp_path, chunk_size=chunk_size)
    assert len(chunks(tmp_path)) != len(chunks(whole))
    assert summary(tmp_path) == summary(whole)


def test_a_killed_study_resumes(whole, tmp_path):
    with launch(f"je.run_study({STUDY}, {str(tmp_path)!r}, chunk_size=1)") as process:
        wait_for(lambda: chunks(tmp_path) or process.poll() is not None)
        process.kill()
    assert not (tmp_path / "summary.csv").exists()
    assert 0 < je.run_study(STUDY, tmp_path).computed < 400_000
    assert summary(tmp_path) == summary(whole)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="virtual devices are CPUs")
def test_four_devices_are_all_used_and_change_nothing(whole, tmp_path):
    code = f"""
import jax
from jaxenc.estimators import line_batches
run, used = line_batches.run, set()
def spy(*arguments, **static):
    result = run(*arguments, **static)
    used.add(result.log_mass.device)
    return result
line_batches.run = spy
je.run_study({STUDY}, {str(tmp_path / "icc")!r})
assert used >= set(jax.devices()) and len(jax.devices()) == 4, used
je.run_study({SAMPLED}, {str(tmp_path / "four")!r})
"""
    assert launch(code, JAX_NUM_CPU_DEVICES="4").wait() == 0
    assert summary(tmp_path / "icc") == summary(whole)
    je.run_study(SAMPLED, tmp_path / "one", replicates=30)
    je.run_study(SAMPLED, tmp_path / "one")
    assert summary(tmp_path / "four") == summary(tmp_path / "one")


def test_shards_can_share_a_folder_at_once(whole, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        shards = list(pool.map(lambda i: je.run_study(STUDY, tmp_path, shard=f"{i}/3"), (1, 2, 3)))
    assert sum(shard.computed for shard in shards) == 400_000
    assert summary(tmp_path) == summary(whole)


def test_shards_from_separate_folders_merge(whole, tmp_path):
    for shard in "12":
        result = je.run_study(STUDY, tmp_path / shard, shard=f"{shard}/2")
        assert not result.complete and "other shards" in str(result)
        assert not (tmp_path / shard / "summary.csv").exists()
        shutil.copytree(tmp_path / shard, tmp_path / "merged", dirs_exist_ok=True)
    assert je.run_study(STUDY, tmp_path / "merged").computed == 0
    assert summary(tmp_path / "merged") == summary(whole)


def test_a_dask_cluster_may_lose_a_worker(whole, tmp_path):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
        ThreadPoolExecutor(1) as background,
    ):
        address, victim = min(client.run(os.getpid).items())
        study = background.submit(
            je.run_study, STUDY, tmp_path, executor=cluster.scheduler_address, chunk_size=1
        )
        wait_for(lambda: chunks(tmp_path) or study.done())
        assert cluster.scheduler.workers[address].processing
        os.kill(victim, 9)
        assert not study.done()
        assert study.result().computed == 400_000
        assert address not in cluster.scheduler.workers
        for executor in (client, client.get_executor()):
            assert je.run_study(SMALL, executor=executor).rows == je.run_study(SMALL).rows
    assert summary(tmp_path) == summary(whole)


def test_more_replicates_and_more_cells_do_only_the_new_work(whole, tmp_path):
    je.run_study(
        STUDY | {"grid": STUDY["grid"] | {"covariates": [], "clusters": 20.0, "rho": 0}},
        tmp_path,
        replicates=777,
    )
    assert je.run_study(STUDY, tmp_path, replicates=70_001).computed == 4 * 70_001 - 777
    assert je.run_study(STUDY, tmp_path).computed == 4 * 29_999
    assert je.run_study(STUDY, tmp_path).computed == 0
    assert summary(tmp_path) == summary(whole)
    assert je.run_study(SMALL, tmp_path).rows == je.run_study(SMALL).rows


def test_replicates_can_be_asked_for_later(tmp_path):
    je.run_study(SMALL, tmp_path)
    je.run_study(SMALL, tmp_path, save_replicates=True)
    details = pl.read_parquet(tmp_path / "replicates.parquet")
    assert (
        details.n_unique(["covariates", "rho", "replicate", "hypothesis"]) == len(details) == 60_000
    )


def test_a_changed_generator_does_not_get_the_old_chunks(tmp_path):
    def shifted(effect):
        def generator(key):
            return jax.random.normal(key, (5, 3)).at[0].add(effect)

        return SMALL | {
            "generator": generator,
            "grid": SMALL["grid"] | {"clusters": 5, "rho": 0, "covariates": []},
        }

    je.run_study(shifted(1.0), tmp_path)
    assert je.run_study(shifted(1.0), tmp_path).computed == 0
    with pytest.raises(je.InputError, match="different study"):
        je.run_study(shifted(2.0), tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 2},
        {"hypotheses": "rho = 0"},
        {"precision": 0.01},
        {"grid": STUDY["grid"] | {"cluster_size": 4}},
        SAMPLED,
    ],
)
def test_another_studys_folder_is_left_untouched(whole, change):
    before = snapshot(whole)
    with pytest.raises(je.InputError, match="different study"):
        je.run_study(STUDY | change, whole)
    assert snapshot(whole) == before


@pytest.mark.parametrize(
    ("name", "content"),
    [("summary.csv", "mine"), ("study.json", "[1"), ("study.json", '{"format": 2}')],
)
def test_a_foreign_folder_is_left_untouched(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    before = snapshot(tmp_path)
    with pytest.raises(je.InputError, match="untouched"):
        je.run_study(STUDY, tmp_path)
    assert snapshot(tmp_path) == before


def test_damaged_chunks_are_done_again(whole, tmp_path):
    shutil.copytree(whole, tmp_path, dirs_exist_ok=True)
    cut, empty, flipped = damaged = chunks(tmp_path)[:3]
    spans = [range(*map(int, path.stem.split("-")[1:])) for path in damaged]
    cut.write_bytes(cut.read_bytes()[:-100])
    empty.write_bytes(b"")
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    assert je.run_study(STUDY, tmp_path).computed == sum(map(len, spans))
    assert summary(tmp_path) == summary(whole)


def test_a_full_disk_loses_nothing(whole, tmp_path, monkeypatch):
    def fill_up(descriptor):
        if len(chunks(tmp_path)) == 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*resume"):
        patch.setattr(os, "fsync", fill_up)
        je.run_study(STUDY, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["chunks", "study.json"]
    kept = snapshot(tmp_path / "chunks")[1]
    je.run_study(STUDY, tmp_path)
    assert len(kept) == 3 and kept.items() <= snapshot(tmp_path / "chunks")[1].items()
    assert summary(tmp_path) == summary(whole)


def test_progress_goes_to_standard_error(monkeypatch, capsys):
    monkeypatch.setattr(run, "LOG_INTERVAL", 0.0)
    je.run_study(SMALL, progress=False)
    assert capsys.readouterr() == ("", "")
    je.run_study(SMALL)
    printed = capsys.readouterr()
    assert not printed.out and "20,000 of 20,000 replicates, 0:00:" in printed.err


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "a/b", 1])
def test_faulty_shards_are_refused(tmp_path, shard):
    with pytest.raises(je.InputError, match="from 1 to n"):
        je.run_study(STUDY, tmp_path, shard=shard)


def test_a_malformed_scheduler_address_makes_no_client(monkeypatch, tmp_path):
    monkeypatch.setattr("distributed.Client", None)
    with pytest.raises(je.InputError, match="HOST:PORT"):
        je.run_study(SMALL, tmp_path / "results", executor="no-port")
    assert not any(tmp_path.iterdir())


def test_a_slow_chunk_does_not_keep_the_caller_waiting(monkeypatch):
    """The chunk ends only once the caller has had its turn."""
    ticked = threading.Event()
    monkeypatch.setattr(workers, "compute", lambda task: ticked.wait(60))
    with ThreadPoolExecutor(1) as pool:
        assert list(workers.results(pool, [workers.Task(None, None, False)], ticked.set)) == [True]

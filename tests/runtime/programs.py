"""Users' programs, each run in a process of its own: `python programs.py NAME [ARGUMENT]`."""

import gc
import os
import signal
import sys
import time

import ray
import ray.data

from nextclick.errors import UserError
from nextclick.runtime.session import ray_session


def work_twice() -> None:
    def state() -> tuple[object, ...]:
        return dict(os.environ), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

    def chatty_home() -> str:
        print("a worker's own output")
        return os.environ["HOME"]

    before = state()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with ray_session():
        print(ray.cluster_resources()["CPU"], ray.get(ray.remote(chatty_home).remote()))
        try:
            ray.get(ray.remote(max_retries=0)(lambda: os._exit(1)).remote())
        except ray.exceptions.WorkerCrashedError:
            print("crashed")
    try:
        with ray_session(min_cpus=3):
            print(ray.cluster_resources()["CPU"], ray.data.range(5, override_num_blocks=1).sum("id"))
            ray.data.range(1).map(lambda row: {"id": 1 // int(row["id"])}).materialize()
    except ray.exceptions.RayTaskError as error:
        print("ZeroDivisionError" in str(error))
    print(state() == before)


def keep_busy() -> None:
    with ray_session(min_cpus=2):
        rows = ray.data.range(1000, override_num_blocks=1000).map(lambda row: time.sleep(1) or row)
        for number, _ in enumerate(rows.iter_rows()):
            print(number, flush=True)


def keep_waiting() -> None:
    with ray_session():
        ray.get(ray.remote(lambda: None).remote())
        print(ray.get_runtime_context().gcs_address, flush=True)
        time.sleep(3600)


def print_worker_settings() -> None:
    def settings() -> str:
        return f"{os.nice(0) - niceness} {os.environ.get('GOMP_SPINCOUNT')} {gc.get_threshold()[0]}"

    niceness = os.nice(0)
    for for_serving in False, True:
        with ray_session(for_serving=for_serving):
            print(ray.get(ray.remote(settings).remote()))


def join(address: str) -> None:
    try:
        with ray_session(address):
            print(ray.get(ray.remote(num_cpus=0)(lambda: "joined").remote()))
    except UserError as error:
        print(error)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

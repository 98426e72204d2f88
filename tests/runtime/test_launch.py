"""Workers on the shared Ray. Several of them are tested through the commands."""

import os
import signal
import threading
import time
from functools import partial

import psutil
import pytest
import ray

from nextclick.runtime import launch as launching
from nextclick.runtime.capacity import Capacity, NodeType, Share, _cluster_node_types
from nextclick.runtime.launch import NoRoom, launch
from nextclick.runtime.queues import remote_callback
from nextclick.runtime.session import ray_session
from support import eventually

pytestmark = pytest.mark.usefixtures("local_ray")


def is_all_free():
    return ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"]


def test_messages_arrive_in_order_before_the_block_ends():
    heard = []
    with remote_callback(heard.append) as send:
        assert launch(lambda: len([send(number) for number in range(50)]), 1, Share(1, 0)) == 50
    assert heard == list(range(50))


def test_ctrl_c_stops_the_worker():
    def work(send):
        send(os.getpid())
        time.sleep(3600)

    def interrupt(pid):
        pids.append(pid)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    pids = []
    with pytest.raises(KeyboardInterrupt), remote_callback(interrupt) as send:
        launch(partial(work, send), 1, Share(1, 0))
    eventually(lambda: not psutil.pid_exists(pids[0]) and is_all_free())


def test_cpus_that_others_hold_are_not_counted_and_not_waited_for_without_end(monkeypatch):
    cpus = int(ray.cluster_resources()["CPU"])
    assert Capacity.of_ray(with_gpus=False) == Capacity([NodeType(cpus, 0)])
    holder = ray.remote(num_cpus=1)(type("Holder", (), {"ping": lambda self: None})).remote()
    ray.get(holder.ping.remote())
    monkeypatch.setattr(launching, "_WAIT_SECONDS", 0.2)
    try:
        eventually(lambda: _cluster_node_types()[0].cpus == cpus - 1)
        with pytest.raises(NoRoom):
            launch(int, 1, Share(cpus, 0))
    finally:
        ray.kill(holder)
    eventually(is_all_free)


def test_a_ray_that_is_already_initialised_is_used_and_kept() -> None:
    node = ray.get_runtime_context().get_node_id()
    with ray_session():
        assert ray.get_runtime_context().get_node_id() == node
    assert ray.is_initialized()

"""Leaving a Ray while work may still be running."""

import sys
import threading

import ray


def disconnect() -> None:
    """An interrupted Ray Data execution lives on in a thread, whose next call would wait for a Ray that has gone."""
    try:
        if executors := sys.modules.get("ray.data._internal.execution.streaming_executor"):
            for thread in threading.enumerate():
                if isinstance(thread, executors.StreamingExecutor):
                    thread.shutdown(force=True)
    finally:
        ray.shutdown()

"""Joins a Ray cluster, or starts one that talks to nothing beyond this machine."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from secrets import token_hex
from typing import Any

from evaltap.core.errors import InputError

# Traces pass through it one at a time, so Ray's default of a third of the memory would be wasted.
_OBJECT_STORE_BYTES = 256 * 1024 * 1024
_CONNECT_SECONDS = 10
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working folder and have every worker install the project again.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Otherwise a worker that reserved no GPU is shown none.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_lock = threading.Lock()


def connect(address: str) -> None:
    """With no address: the cluster that this process has joined, or else RAY_ADDRESS, or else a new one."""
    with _lock:
        os.environ.update(_QUIET)
        import ray

        if ray.is_initialized():
            joined = ray.get_runtime_context().gcs_address
            if address not in ("", "auto") and address.rpartition(":")[2] != joined.rpartition(":")[2]:
                message = f"This process has already joined the Ray cluster at {joined}."
                raise InputError(message, "Call `ray.shutdown()` first, or give just `ray` as the executor.")
        elif (address := address or os.environ.get("RAY_ADDRESS", "")) not in ("", "local"):
            _join(address)
        else:
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
            with private_nodes() as settings:
                _init("local", num_cpus=cores if cores != os.cpu_count() else None, **settings)


@contextmanager
def private_nodes() -> Iterator[dict[str, Any]]:
    """Nodes that start in the block, with these settings, listen on loopback only and contact nobody."""
    from ray._private.authentication_test_utils import reset_auth_token_state
    from ray._private.node import Node

    os.environ.update(_QUIET)
    _stay_on_loopback()
    # Any user of this machine could otherwise run code as this one.
    if "RAY_AUTH_MODE" not in os.environ:
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token_hex(32))
        reset_auth_token_state()
    # With the dashboard and usage reports both off, Ray still starts the dashboard's process, and that asks three
    # clouds' metadata services where it is. No setting prevents it.
    start_api_server = Node.start_api_server
    Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    try:
        # On a machine with TPUs, counting them leads to Google's metadata service too.
        yield {"include_dashboard": False, "resources": {"TPU": 0}, "object_store_memory": _OBJECT_STORE_BYTES}
    finally:
        Node.start_api_server = start_api_server  # type: ignore[method-assign]


def _stay_on_loopback() -> None:
    """Otherwise Ray takes the address of its route to 8.8.8.8 for its own, and listens on every interface."""
    from ray._private import ray_constants

    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"  # Despite its name, it holds on Linux too.
    ray_constants.ENABLE_RAY_CLUSTER = False


def _join(address: str) -> None:
    from ray.exceptions import AuthenticationError

    if "://" in address:
        fix = "Run evaltap on one of the cluster's nodes, with `--executor ray@auto`."
        raise InputError("RAY_ADDRESS names Ray Client or the dashboard, which cannot carry a run.", fix)
    host, _, port = address.rpartition(":")
    if host in ("localhost", "127.0.0.1", "[::1]"):
        _stay_on_loopback()
    try:
        if host:  # Ray itself would try for many minutes.
            import socket

            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        _init(address)
    except (OSError, ValueError, OverflowError, RuntimeError, AuthenticationError) as error:
        fix = "Run evaltap on one of its nodes, with the same versions of Ray and Python, and its token if it has one."
        raise InputError(f"Cannot join the Ray cluster at {address}: {str(error).rstrip('.')}.", fix) from None


def _init(address: str, **settings: Any) -> None:
    import ray

    # Ray takes SIGTERM for itself, and would exit without saving the run.
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, **settings)
    finally:
        if threading.current_thread() is threading.main_thread() and handler is not None:
            signal.signal(signal.SIGTERM, handler)

"""Storage that fails for a while, and locks that are lost."""

import http.client
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from filelock import Timeout

from nextclick.catalogue.reading import read_catalogue
from nextclick.errors import UserError
from nextclick.recommender.versions import Current
from nextclick.storage import leases, paths
from nextclick.storage.errors import LockLost, StorageUnavailable
from nextclick.storage.files import on_disk, read_parquet, stamp_of, write_whole
from nextclick.storage.folders import claimed
from nextclick.storage.locks import lock
from nextclick.storage.manifests import read_manifest


class Relay(BaseHTTPRequestHandler):
    """Passes requests on to the tests' S3, unless the server's `fault` says otherwise."""

    protocol_version = "HTTP/1.1"  # for 100 Continue

    def relay(self):
        body, fault = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server.fault
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        if fault != "down":
            upstream = http.client.HTTPConnection(self.server.upstream)
            upstream.request(self.command, self.path, body, headers)
            answer = upstream.getresponse()
        if fault in ("down", "answers lost"):
            return self.send_error(503)
        is_forced = fault == "no conditions" and answer.status == 412
        self.send_response_only(200 if is_forced else answer.status)
        self.send_header("Connection", "close")
        for name, value in [("ETag", "forced")] if is_forced else answer.getheaders():
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(b"" if is_forced else answer.read())

    do_GET = do_HEAD = do_PUT = do_DELETE = relay

    def log_message(self, *_):
        pass


@pytest.fixture
def relay(s3, monkeypatch):
    """Clients that are made after it is called go through a relay."""
    from pyarrow.fs import AwsStandardS3RetryStrategy, S3FileSystem

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.upstream, server.fault = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"), None
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"

        def start():
            store = S3FileSystem(endpoint_override=endpoint, retry_strategy=AwsStandardS3RetryStrategy(1))
            monkeypatch.setattr(paths, "_store", lambda bucket: store)
            monkeypatch.setattr(leases, "_client", leases._client.__wrapped__)
            monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
            monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
            return server

        yield start
        server.shutdown()


def test_an_outage_is_neither_damage_nor_absence(s3, relay):
    write_whole(s3 / "current.json", b'{"format_version": 1, "version": 3}')
    write_whole(s3 / "items.csv", b"id,stock\na,0\n")

    def fetch():
        with on_disk(s3 / "items.csv") as copy:
            return copy.read_bytes()

    reads = [
        lambda: read_manifest(s3 / "current.json", Current, 1),
        lambda: read_catalogue(s3 / "items.csv"),
        lambda: stamp_of(s3 / "items.csv"),
        lambda: list(s3.glob("*")),
        fetch,
    ]
    server = relay()
    server.fault = "down"
    for call in [*reads, lambda: read_parquet(s3 / "items.csv"), lambda: write_whole(s3 / "new", b"")]:
        with pytest.raises(StorageUnavailable):
            call()
    server.fault = None
    assert all(read() for read in reads)


@pytest.mark.parametrize("content", [None, b"{"])
def test_a_missing_or_damaged_file_is_no_outage(content, place):
    if content:
        write_whole(place / "current.json", content)
    assert bool(stamp_of(place / "current.json")) == bool(content)
    with pytest.raises(UserError) as refusal:
        read_manifest(place / "current.json", Current, 1)
    assert not isinstance(refusal.value, StorageUnavailable)


def test_a_quick_rewrite_of_the_same_size_changes_the_stamp(place):
    write_whole(place / "stock", b"1")
    before = stamp_of(place / "stock")
    assert stamp_of(place / "stock") == before
    write_whole(place / "stock", b"0")
    assert stamp_of(place / "stock") != before


def test_a_lease_is_kept_by_the_living_and_taken_from_the_dead(s3, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 2)
    (dead := leases.Lease(s3)).acquire(wait=False)
    with lock(s3, wait=False) as held:
        with pytest.raises(Timeout), lock(s3, wait=False):
            pass
        with pytest.raises(LockLost):
            dead.check()
        dead.release()
        held.check()
    assert not (s3 / "lease").exists()


def test_a_holder_that_was_cut_off_learns_that_it_lost_the_lease(s3, relay, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1)
    rival, server = leases.Lease(s3), relay()
    with lock(s3) as held:
        server.fault = "down"
        with pytest.raises(StorageUnavailable):
            held.check()
        rival.acquire(wait=True)
        server.fault = None
        with pytest.raises(LockLost):
            held.check()
    rival.check()


def test_a_lease_outlasts_a_renewal_whose_answer_was_lost(s3, relay):
    server = relay()
    with lock(s3) as held:
        server.fault = "answers lost"
        with pytest.raises(StorageUnavailable):
            held.check()
        server.fault = None
        held.check()


def test_storage_without_conditional_writes_is_refused(s3, relay):
    relay().fault = "no conditions"
    with pytest.raises(UserError, match="ignores conditional writes"), lock(s3):
        pass


def test_a_lock_that_was_deleted_with_its_folder_is_lost(tmp_path):
    with claimed(out := tmp_path / "out", "folder", "marker", "") as first:
        first.check()
        shutil.rmtree(out)
        second = claimed(out, "folder", "marker", "")
        held = second.__enter__()
        with pytest.raises(LockLost):
            first.check()
    held.check()
    second.__exit__(None, None, None)

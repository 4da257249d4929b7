"""Finding, verifying and downloading raw files. Every server here is the test's own."""

import hashlib
import socket
import threading
import zipfile
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import pytest

from gnnxbench import InputError
from gnnxbench.datasets import files as files_module
from gnnxbench.datasets.base import Source
from gnnxbench.datasets.files import Files, Missing, Remote

A, B = b"1, 2\n" * 1000, b"3, 4\n" * 1000


def remote(url, megabytes=1, **contents):
    hashes = {name: hashlib.sha256(body).hexdigest() for name, body in contents.items()}
    return Remote(dataset="toy", url=url, folder="Toy/raw", hashes=hashes, megabytes=megabytes)


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, body in members.items():
            archive.writestr(name, body)
    return buffer.getvalue()


def written(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.bodies.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.server.cut else body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.bodies, server.requests, server.cut = {"/a": A}, [], False
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def files(tmp_path):
    (tmp_path / "data/Toy/raw").mkdir(parents=True)
    return Files(tmp_path / "data", tmp_path / "cache", offline=False)


def test_a_file_is_downloaded_once_into_the_cache(server, files):
    wanted = [remote(f"{server.url}/a", a=A)]
    assert files.read(wanted) == {"a": A}
    assert Files(None, files.cache, offline=True).read(wanted) == {"a": A}
    assert server.requests == ["/a"]
    assert written(files.data_dir) == []


@pytest.mark.parametrize(
    "archive",
    [zipped({"Toy/a": A, "Toy/b": B}), zipped({"b": B, "a": A, "extra": B}, zipfile.ZIP_STORED)],
    ids=["nested", "flat"],
)
def test_any_packing_of_the_same_files_is_accepted(server, files, archive):
    server.bodies["/toy.zip"] = archive
    assert files.read([remote(f"{server.url}/toy.zip", a=A, b=B)]) == {"a": A, "b": B}
    assert written(files.cache) == ["a", "b"]


def test_only_what_the_data_directory_lacks_is_downloaded(server, files):
    (files.data_dir / "Toy/raw/b").write_bytes(B)
    wanted = [remote(f"{server.url}/a", a=A), remote(f"{server.url}/b", b=B)]
    assert files.read(wanted) == {"a": A, "b": B}
    assert server.requests == ["/a"]
    assert written(files.cache) == ["a"]


def test_a_cut_download_leaves_nothing_and_can_be_repeated(server, files):
    wanted = [remote(f"{server.url}/a", a=A)]
    server.cut = True
    with pytest.raises(Missing, match=r"download failed.*gnnxbench download toy"):
        files.read(wanted)
    assert written(files.cache) == []
    server.cut = False
    assert files.read(wanted) == {"a": A}


def flip(body, position):
    return body[:position] + bytes([body[position] ^ 0xFF]) + body[position + 1 :]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/a", flip(A, 7), "a has the wrong SHA-256"),
        ("/a", None, "404"),
        ("/toy.zip", zipped({"a": A, "b": A}), "b has the wrong SHA-256"),
        ("/toy.zip", zipped({"a": A}), "has no b"),
        ("/toy.zip", b"<html>Sign in</html>", "not a zip"),
        ("/toy.zip", flip(zipped({"a": A, "b": B}), 33), "archive is damaged"),
    ],
    ids=["flipped", "gone", "other member", "absent member", "not a zip", "flipped zip"],
)
def test_a_corrupted_download_leaves_nothing(server, files, path, body, cause):
    server.bodies[path] = body
    contents = {"a": A, "b": B} if path.endswith(".zip") else {"a": A}
    with pytest.raises(Missing, match=cause):
        files.read([remote(server.url + path, **contents)])
    assert written(files.cache) == []


def test_a_damaged_cache_entry_is_fetched_again_and_never_returned(server, files):
    wanted = [remote(f"{server.url}/a", a=A)]
    files.read(wanted)
    cached = files.cache / "raw/Toy/raw/a"
    cached.write_bytes(B)
    with pytest.raises(Missing):
        Files(None, files.cache, offline=True).read(wanted)
    assert files.read(wanted) == {"a": A}
    assert cached.read_bytes() == A


def test_a_damaged_file_in_the_data_directory_is_named_and_left(server, files):
    given = files.data_dir / "Toy/raw/a"
    given.write_bytes(B)
    with pytest.raises(InputError, match="damaged") as error:
        files.read([remote(f"{server.url}/a", a=A)])
    assert str(given) in str(error.value)
    assert given.read_bytes() == B


def test_offline_makes_no_request(server, no_files):
    with pytest.raises(Missing, match=r"--offline.*gnnxbench download toy.*Toy/raw"):
        no_files.read([remote(f"{server.url}/a", a=A)])
    assert server.requests == []


def test_a_large_file_waits_for_download(server, files):
    @dataclass(frozen=True)
    class Large(Source):
        remotes = (remote(f"{server.url}/a", megabytes=101, a=A),)

        def load(self, files):
            return files.read(self.remotes)

    with pytest.raises(Missing, match="100 MB"):
        Large().load(files)
    assert server.requests == []
    Large().download(files)
    assert Large().load(files) == {"a": A}


def test_files_without_a_hash_wait_for_download_and_keep_their_folders(server, files):
    server.bodies["/toy.zip"] = zipped({"toy/raw/a": A, "toy/split/b": B})
    wanted = [replace(remote(f"{server.url}/toy.zip"), hashes={"raw/a": None, "split/b": None})]
    with pytest.raises(Missing, match=r"without a hash.*gnnxbench download toy"):
        files.read(wanted)
    assert server.requests == []
    assert files.read(wanted, any_size=True) == files.read(wanted) == {"raw/a": A, "split/b": B}
    assert server.requests == ["/toy.zip"]


@pytest.mark.parametrize("listening", [False, True], ids=["closed", "silent"])
def test_a_missing_network_is_noticed_once(server, files, monkeypatch, listening):
    monkeypatch.setattr(files_module, "TIMEOUT", (0.2, 0.2))
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listening:
            dead.listen()
        with pytest.raises(Missing, match="no network"):
            files.read([remote(f"http://127.0.0.1:{dead.getsockname()[1]}/a", a=A)])
    wanted = [remote(f"{server.url}/a", a=A)]
    with pytest.raises(Missing, match="no network"):
        files.read(wanted)
    assert server.requests == []
    (files.data_dir / "Toy/raw/a").write_bytes(A)
    assert files.read(wanted) == {"a": A}


def test_a_cache_that_cannot_be_written_is_named(server, files):
    files.cache.write_text("a file, not a folder")
    with pytest.raises(InputError, match="GNNXBENCH_CACHE"):
        files.read([remote(f"{server.url}/a", a=A)])


def test_arguments_win_over_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("GNNXBENCH_DATA", str(tmp_path))
    monkeypatch.setenv("GNNXBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GNNXBENCH_OFFLINE", "0")
    assert Files.from_environment() == Files(tmp_path, tmp_path / "cache", False)
    given = Files.from_environment(tmp_path.parent, offline=True)
    assert given == Files(tmp_path.parent, tmp_path / "cache", True)
    monkeypatch.setenv("GNNXBENCH_OFFLINE", "1")
    assert Files.from_environment().offline


@pytest.mark.parametrize("name", ["GNNXBENCH_DATA", "GNNXBENCH_OFFLINE"])
def test_a_wrong_variable_is_named(monkeypatch, tmp_path, name):
    monkeypatch.setenv(name, str(tmp_path / "nothing"))
    with pytest.raises(InputError, match=name):
        Files.from_environment()

import errno
import hashlib
import io
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pooch
import pytest

from lib import data
from lib.data import sources
from lib.data.sources import Download, Source
from lib.errors import UserError

HELLO = b"hello\n"
SHA256 = "sha256:" + hashlib.sha256(HELLO).hexdigest()
BLOB = "git:ce013625030ba8dba906f756967f9e9ca394464a"  # echo hello | git hash-object --stdin


def zipped(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", len(self.server.body) + self.server.withheld)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty data folder, and no real address to download from."""
    monkeypatch.setenv("MCQBOOK_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(sources, "SOURCES", {})
    return tmp_path / "data"


@pytest.fixture
def serve():
    """Offer `body` on a local server, as the only file of a source."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def offer(body=HELLO, checksum=SHA256, status=200, withheld=0, name="toy"):
        vars(server).update(body=body, status=status, withheld=withheld, requests=0)
        url = f"http://127.0.0.1:{server.server_port}/toy.zip"
        sources.SOURCES[name] = Source((Download("toy.zip", url, checksum),), ("toy",))
        return server

    yield offer
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("body", "checksum"),
    [(HELLO, SHA256), (HELLO, BLOB), (zipped("a", "b"), None)],
    ids=["sha256", "git", "none"],
)
def test_a_source_is_downloaded_once(serve, home, body, checksum):
    server = serve(body, checksum)
    assert not data.available("toy")
    assert server.requests == 0
    assert sources.fetch("toy") == sources.fetch("toy") == home / "toy.zip"
    assert data.available("toy")
    assert server.requests == 1
    assert [file.read_bytes() for file in home.iterdir()] == [body]
    (home / "plain").touch()
    assert (home / "toy.zip").stat().st_mode == (home / "plain").stat().st_mode


def test_an_unpacked_folder_saves_the_download(serve, home):
    server = serve()
    (home / "toy").mkdir(parents=True)
    assert (sources.fetch("toy"), server.requests) == (home / "toy", 0)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"body": b"other"}, "wrong file"),
        ({"body": b"other", "checksum": BLOB}, "wrong file"),
        ({"body": b"<html>Sign in</html>", "checksum": None}, "wrong file"),
        ({"body": zipped("a", "b")[:-30], "checksum": None}, "incomplete"),
        ({"withheld": 100}, "cut off"),
        ({"status": 404}, "404"),
    ],
)
def test_a_bad_download_leaves_nothing(serve, home, fault, cause):
    serve(**fault)
    with pytest.raises(UserError, match=f"{cause}.* download it yourself"):
        sources.fetch("toy")
    assert not list(home.iterdir())


def test_a_download_without_a_checksum_is_checked_by_content(serve, home):
    serve(zipped("splitv2/train_456-fixedIds.json", '{"data": []}'), None, name="multirc")
    with pytest.raises(UserError, match="wrong file"):
        data.load("multirc", "train")
    assert not list(home.iterdir())


def test_a_check_can_read_the_download(serve, home):
    serve(zipped("a.txt", "b"), None)
    names = []
    sources.fetch("toy", lambda new: names.extend(name for name, _ in sources.members(new)))
    assert names == ["a.txt"]


def test_no_connection_gives_the_address_and_the_folder(serve, home):
    server = serve()
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match=r"Can't reach http://127\.0\.0\.1:\d+/toy\.zip") as caught:
        sources.fetch("toy")
    assert str(home / "toy.zip") in str(caught.value)


@pytest.mark.parametrize(
    ("code", "remedy"),
    [(errno.ENOSPC, "Free some space"), (errno.EROFS, "Make the folder writable")],
)
def test_a_disk_that_refuses(serve, home, monkeypatch, code, remedy):
    def fail(self, url, file, _):
        Path(file).write_bytes(HELLO[:2])
        raise OSError(code, "the cause")

    serve()
    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", fail)
    with pytest.raises(UserError, match=f"the cause. {remedy}, or set MCQBOOK_DATA"):
        sources.fetch("toy")
    assert not list(home.iterdir())


def test_a_folder_that_cannot_be_made(serve, home):
    serve()
    home.write_text("a file is in the way")
    with pytest.raises(UserError, match="set MCQBOOK_DATA"):
        sources.fetch("toy")


def pack(tmp_path, form):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/a.txt").write_bytes(b"".join(b"%d\n" % n for n in range(5000)))
    (tmp_path / "toy/b.md").write_bytes(b"other")
    return (
        Path(shutil.make_archive(tmp_path / "toy", form, tmp_path, "toy"))
        if form
        else tmp_path / "toy"
    )


@pytest.mark.parametrize("form", ["zip", "gztar", None])
def test_members(tmp_path, form):
    found = {name: list(lines) for name, lines in sources.members(pack(tmp_path, form), "*.txt")}
    assert found == {"toy/a.txt": [b"%d\n" % n for n in range(5000)]}


@pytest.mark.parametrize("form", ["zip", "gztar"])
@pytest.mark.parametrize(
    "harm",
    [lambda b: b[:3000], lambda b: b[:3000] + bytes(500) + b[3500:]],
    ids=["cut", "overwritten"],
)
def test_a_damaged_archive(tmp_path, form, harm):
    path = pack(tmp_path, form)
    path.write_bytes(harm(path.read_bytes()))
    with pytest.raises(UserError, match=f"{path.name} is damaged.* Delete it"):
        [list(lines) for _, lines in sources.members(path)]

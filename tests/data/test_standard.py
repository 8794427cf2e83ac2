"""MNIST-1D, IDX files and their download, which is tested against a server on this machine."""

import gzip
import hashlib
import random
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from basinlab.data import Dataset, standard
from basinlab.errors import InputError

RNG = np.random.default_rng(0)
ARRAYS = [
    RNG.integers(256, size=(12, 5, 6)),
    np.arange(12) % 3,
    RNG.integers(256, size=(4, 5, 6)),
    np.ones(4),
]
FILES = {
    name: struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()
    for name, array in zip(standard.IDX_FILES, ARRAYS, strict=True)
}
IMAGES = standard.IDX_FILES[0]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "files").mkdir()
    for name, content in FILES.items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(content))
    return folder


@pytest.fixture
def mirror(folder, tmp_path, monkeypatch):
    """Makes the small files the published MNIST, served from loopback, and lists the requests."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        checksums = tuple(hashlib.sha256(content).hexdigest() for content in FILES.values())
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setitem(standard.IDX_SETS, "mnist", standard.IdxSet("MNIST", url, checksums))
        monkeypatch.setattr(standard, "user_cache_path", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield requests
        server.shutdown()


def test_mnist1d_is_its_makers_and_leaves_the_global_generators_alone(make):
    def draws(between):
        random.seed(1), np.random.seed(1), np.random.normal()  # a second normal draw is now held back
        between()
        return random.random(), np.random.normal(), np.random.rand()

    standard._mnist1d.cache_clear()
    assert draws(lambda: make("mnist1d")) == draws(lambda: None)
    from mnist1d.data import make_dataset

    data, made = make("mnist1d", seed=3), make_dataset()
    assert (data.shape, data.inputs.shape, len(data.test.inputs)) == ((40, 1), (4000, 40), 1000)
    assert_allclose(data.test.inputs, (made["x_test"] - made["x"].mean()) / made["x"].std(), atol=1e-12)
    assert_array_equal(data.labels, made["y"])
    with pytest.raises(InputError, match=r"usual test set, so data\.test_fraction does not apply"):
        make("mnist1d", test_fraction=0.1)


def test_idx_files_are_read_gzipped_or_not(make, folder):
    (folder / f"{IMAGES}.gz").unlink()
    (folder / IMAGES).write_bytes(FILES[IMAGES])
    data = make("mnist", path=folder)
    assert data.shape == (5, 6, 1) and "not the published MNIST" in data.describe()
    assert_allclose(data.test.inputs, (ARRAYS[2].reshape(4, 30) - ARRAYS[0].mean()) / ARRAYS[0].std())
    assert_array_equal(data.labels, ARRAYS[1])
    assert len(make("mnist", path=folder, validation_fraction=0.25).validation.inputs) == 3


@pytest.mark.parametrize(
    "content, message",
    [
        (gzip.compress(FILES[IMAGES])[:-20], "cannot be read as a compressed file: Compressed file ended"),
        (FILES[IMAGES][:-1], r"shape \(12, 5, 6\) has 376 bytes, and it has 375"),
        (b"<html>Not found</html>", "is not an IDX file"),
        (FILES["t10k-images-idx3-ubyte"], "one label for each image"),
    ],
    ids=["cut gzip", "cut values", "a web page", "other images"],
)
def test_a_damaged_file_is_refused(make, folder, content, message):
    (folder / f"{IMAGES}.gz").write_bytes(content)
    with pytest.raises(InputError, match=message):
        make("mnist", path=folder)


def test_files_are_downloaded_once_and_only_on_request(make, mirror, tmp_path):
    with pytest.raises(InputError, match=rf"MNIST is not in .*cache.*{IMAGES}.*data\.download=true"):
        make("mnist")
    assert not mirror and not (tmp_path / "cache").exists()
    data = make("mnist", download=True)
    assert make("mnist").digest == make("mnist", download=True).digest == data.digest
    assert len(mirror) == 4 and "published" not in data.describe()
    (tmp_path / "cache" / "mnist" / f"{IMAGES}.gz").write_bytes(gzip.compress(FILES[IMAGES][:-1] + b"?"))
    with pytest.raises(InputError, match="is damaged: its checksum"):
        make("mnist")


@pytest.mark.parametrize(
    "content, message",
    [
        (gzip.compress(FILES[IMAGES][:-1] + b"?"), "is damaged, and was not kept: its SHA-256"),
        (gzip.compress(FILES[IMAGES])[:-20], "the download of .* cannot be read as a compressed file"),
        (None, "cannot download .* 404"),
    ],
    ids=["changed", "cut short", "absent"],
)
def test_a_bad_download_leaves_nothing_and_another_mirror_can_be_named(
    make, mirror, folder, tmp_path, content, message
):
    (bad := folder / "bad").mkdir()
    if content:
        (bad / f"{IMAGES}.gz").write_bytes(content)
    with pytest.raises(InputError, match=message):
        make("mnist", download=True, path=tmp_path / "mine", url=f"{standard.IDX_SETS['mnist'].url}/bad/")
    assert not list((tmp_path / "mine").iterdir())
    assert len(make("mnist", download=True, path=tmp_path / "mine").inputs) == 12


@pytest.mark.slow
@pytest.mark.skipif(not (standard.DEBIAN_FOLDER / "fashion-mnist").exists(), reason="needs Debian's package")
def test_debians_fashion_mnist_has_its_known_counts_and_moments(make):
    data = make("fashion_mnist")
    assert np.bincount(data.labels).tolist() == [6000] * 10 and data.labels[:3].tolist() == [9, 0, 0]
    assert np.bincount(data.test.labels).tolist() == [1000] * 10 and data.inputs.dtype == np.float32
    assert_allclose([data.input_offset[0] / 255, data.input_scale[0] / 255], [0.2860, 0.3530], atol=1e-4)
    assert Dataset.from_bytes(data.to_bytes()).digest == data.digest

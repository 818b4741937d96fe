"""The cache is private, and programs come only from a folder that nobody else can write."""

import stat
from pathlib import Path

import jax
import pytest

from input_pipeline.common import cache
from psjax.runtime import compiling


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def jax_settings(monkeypatch):
    """What psjax would set in a process that has no compilation cache yet."""
    settings = {}
    monkeypatch.setattr(type(jax.config), "values", {"jax_compilation_cache_dir": None})
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    cache._warn_once.cache_clear()
    return settings


def test_new_folders_are_private_and_a_shared_one_stays_shared(tmp_path, monkeypatch):
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path / "new"))
    assert mode(cache.cache_folder("datasets")) == mode(tmp_path / "new") == 0o700
    (tmp_path / "new").chmod(0o770)
    assert mode(cache.cache_folder("checked")) == 0o700 and mode(tmp_path / "new") == 0o770


def test_the_default_cache_of_an_earlier_release_becomes_private(tmp_path, monkeypatch):
    monkeypatch.delenv("PSJAX_CACHE")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".cache/psjax/datasets").mkdir(0o755, parents=True)
    assert mode(cache.cache_folder("datasets").parent) == 0o700


@pytest.mark.parametrize(
    ("modes", "exposed"),
    [
        ((0o755, 0o755, 0o700), None),
        ((0o1777, 0o755, 0o755), None),
        ((0o755, 0o700, 0o777), None),
        ((0o755, 0o755, 0o775), "/a/b/c"),
        ((0o755, 0o755, 0o1777), "/a/b/c"),
        ((0o777, 0o700, 0o700), "/a"),
    ],
)
def test_a_folder_is_exposed_if_others_can_write_to_it_or_replace_it(monkeypatch, modes, exposed):
    by_path = dict(zip(("/", "/a", "/a/b", "/a/b/c"), (0o755, *modes), strict=True))

    class Folder(type(Path())):
        def stat(self):
            return type("Status", (), {"st_uid": 0, "st_mode": by_path[str(self)]})

    assert cache._writable_by_others(Folder("/a/b/c")) == (exposed and Path(exposed))


def test_no_program_is_kept_in_an_exposed_folder(tmp_path, monkeypatch, jax_settings):
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "_writable_by_others", lambda folder: folder)
    with pytest.warns(UserWarning, match="other users can write here"):
        compiling.use_compilation_cache()
    assert not jax_settings


def test_a_cache_that_cannot_be_made_is_not_given_to_xla(tmp_path, monkeypatch, jax_settings):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path / "file"))
    with pytest.warns(UserWarning, match="cannot be written"):
        compiling.use_compilation_cache()
    assert not jax_settings


def test_xla_keeps_no_autotuning_in_the_cache(tmp_path, monkeypatch, jax_settings):
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path))
    compiling.use_compilation_cache()
    assert jax_settings["jax_compilation_cache_dir"] == str(tmp_path / "compiled")
    assert jax_settings["jax_persistent_cache_enable_xla_caches"] == "none"


def test_gpu_processes_all_compile(monkeypatch, jax_settings):
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    compiling.use_compilation_cache()
    assert jax_settings == {"jax_enable_compilation_cache": False}

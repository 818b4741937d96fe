"""A folder is made once and whole, whatever happens to the processes that make it."""

import errno
import logging
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from input_pipeline.common import making
from input_pipeline.common.errors import InputError
from input_pipeline.demo import worlds
from tests.support.helpers import ROOT

LEASE_SECONDS = 0.3
MAKER = """
import socket, sys
from pathlib import Path
folder, seconds, host = sys.argv[1:]
if host:
    socket.gethostname = lambda: host
from input_pipeline.common import making
making.LEASE_SECONDS, making.POLL_SECONDS = float(seconds), 0.02

def fill(draft):
    (draft / "first").write_text("child")
    print("half", flush=True)
    sys.stdin.readline()
    draft.mkdir(exist_ok=True)
    (draft / "second").write_text("child")

making.make_once(Path(folder), fill, "")
"""
WHOLE = {"first": "parent", "second": "parent"}


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    monkeypatch.setattr(making, "LEASE_SECONDS", LEASE_SECONDS)
    monkeypatch.setattr(making, "POLL_SECONDS", 0.02)


@pytest.fixture
def half_made():
    """Starts a process that stops half way through a folder until it is sent a line."""
    started = []

    def start(folder, host=""):
        command = [sys.executable, "-c", MAKER, folder, str(making.LEASE_SECONDS), host]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(process := subprocess.Popen(command, cwd=ROOT, text=True, **pipes))
        assert process.stdout.readline() == "half\n"
        return process

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def said(monkeypatch):
    """The log's lines, and an event that the first one sets."""
    lines, event = [], threading.Event()
    monkeypatch.setattr(making, "log", logging.Logger("making"))
    monkeypatch.setattr(making.log, "handle", lambda record: (lines.append(record.getMessage()), event.set()))
    return lines, event


def fill(draft):
    for name, text in WHOLE.items():
        (draft / name).write_text(text)


def make(folder, fill=fill):
    making.make_once(folder, fill, "go elsewhere")
    return {file.name: file.read_text() for file in folder.iterdir()}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def kill(process):
    process.kill()
    process.wait()


def test_others_wait_for_the_maker_and_say_so_once(tmp_path, half_made, said, monkeypatch):
    monkeypatch.setattr(making, "LEASE_SECONDS", 600.0)
    maker = half_made(tmp_path / "set", "elsewhere")
    os.utime(tmp_path / ".set.psjax-lease", (0, 0))  # its clock is decades behind
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(make, tmp_path / "set")
        assert said[1].wait(60) and not (tmp_path / "set").exists()
        maker.communicate("\n")
        assert waiter.result() == {"first": "child", "second": "child"}
    assert said[0] == [f"Waiting for another process to make {tmp_path / 'set'}"] and names(tmp_path) == ["set"]


def test_a_maker_killed_on_this_machine_is_not_waited_for(tmp_path, half_made, said, monkeypatch):
    monkeypatch.setattr(making, "LEASE_SECONDS", 600.0)
    kill(half_made(tmp_path / "set"))
    assert make(tmp_path / "set") == WHOLE and names(tmp_path) == ["set"] and not said[0]


def test_a_maker_killed_on_another_machine_is_succeeded_whatever_its_clock(tmp_path, half_made, said):
    kill(half_made(tmp_path / "set", "elsewhere"))
    os.utime(tmp_path / ".set.psjax-lease", (2**32, 2**32))
    assert make(tmp_path / "set") == WHOLE and names(tmp_path) == ["set"] and len(said[0]) == 1


def test_a_lease_without_a_name_is_broken(tmp_path):
    (tmp_path / ".set.psjax-lease").touch()
    assert make(tmp_path / "set") == WHOLE and names(tmp_path) == ["set"]


def test_a_paused_maker_publishes_nothing_of_a_draft_that_was_taken_away(tmp_path, half_made):
    paused = half_made(tmp_path / "set")
    paused.send_signal(signal.SIGSTOP)
    with pytest.raises(ZeroDivisionError):  # a successor, which removes the draft and then fails
        make(tmp_path / "set", lambda draft: 1 / 0)
    paused.send_signal(signal.SIGCONT)
    assert paused.communicate("\n\n")[0] == "half\n" and paused.returncode == 0  # it began again
    assert make(tmp_path / "set") == {"first": "child", "second": "child"} and names(tmp_path) == ["set"]


def test_a_paused_maker_accepts_its_successors_folder(tmp_path, half_made):
    paused = half_made(tmp_path / "set")
    paused.send_signal(signal.SIGSTOP)
    make(tmp_path / "set")
    paused.send_signal(signal.SIGCONT)
    assert paused.communicate("\n")[0] == "" and paused.returncode == 0
    assert make(tmp_path / "set") == WHOLE and names(tmp_path) == ["set"]


def test_only_dead_makers_leftovers_are_cleared_beside_the_folder(tmp_path, half_made, monkeypatch):
    monkeypatch.setattr(making, "LEASE_SECONDS", 600.0)
    alive = half_made(tmp_path / "alive")
    kill(half_made(tmp_path / "never [asked] for again"))
    (tmp_path / ".set.partial").mkdir()
    make(tmp_path / "set")
    assert alive.communicate("\n")[0] == ""
    assert names(tmp_path) == [".set.partial", "alive", "set"]


def test_a_full_disk_is_a_sentence_and_leaves_nothing(tmp_path):
    def fill_the_disk(draft):
        fill(draft)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(InputError, match=r"set: cannot be written \(No space .*\). Free some space, or go elsewhere"):
        make(tmp_path / "set", fill_the_disk)
    assert names(tmp_path) == []


def test_a_world_is_rendered_once_and_an_existing_folder_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setitem(worlds.WORLDS, "tiny", fill)
    worlds.render(f"tiny:{tmp_path}/demo/world")
    (tmp_path / "demo/world/first").unlink()
    worlds.render(f"tiny:{tmp_path}/demo/world")
    assert names(tmp_path / "demo") == ["world"] and names(tmp_path / "demo/world") == ["second"]

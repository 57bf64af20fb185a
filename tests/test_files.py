import errno
import io
import os
import stat

import pytest

from faultsim.files import WriteError, check_writable, replacing


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "result.csv"
    path.write_bytes(b"old")
    return path


def test_the_file_changes_only_at_the_end_and_keeps_its_permissions(old):
    old.chmod(0o640)
    with replacing(old) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert old.read_bytes() == b"new"
    assert stat.S_IMODE(old.stat().st_mode) == 0o640
    assert list(old.parent.iterdir()) == [old]


def test_a_new_file_has_ordinary_permissions_and_may_have_the_longest_name(old):
    new = old.with_name("n" * 255)
    with replacing(new) as file, io.TextIOWrapper(file) as text:
        text.write("new")
    assert new.read_text() == "new"
    assert new.stat().st_mode == old.stat().st_mode


@pytest.mark.parametrize(
    ("failure", "seen"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), WriteError)]
)
def test_a_failure_keeps_the_old_file_and_leaves_no_other(old, failure, seen):
    with pytest.raises(seen), replacing(old) as file:
        file.write(b"half")
        raise failure
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_link_stays_a_link(old):
    link = old.with_name("link")
    link.symlink_to(old)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(pipe) as file:
            file.write(b"new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(WriteError, match="Is a directory"), replacing(tmp_path):
        pass


def test_folders_are_checked_without_a_trace(old):
    check_writable(old.parent)
    assert list(old.parent.iterdir()) == [old]
    with pytest.raises(WriteError, match=r"missing: No such file.*create the folder"):
        check_writable(old.parent / "missing")
    with pytest.raises(WriteError, match="Not a directory"):
        check_writable(old)

"""Atomic replacement of a file's content."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def write_atomically(path: Path | str, content: bytes) -> None:
    """Write `content` to a temporary file and rename it to `path`, which a failure leaves as is."""
    target = Path(path).resolve()
    temporary_path = target.with_name(f".writing-{secrets.token_hex(8)}")
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such directory", str(Path(path).parent))
    with explain_disk_space_errors(target.parent):
        try:
            with temporary_path.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def explain_disk_space_errors(directory: Path) -> Iterator[None]:
    """Add `directory` and a remedy to the error for a full disk, a quota or a file size limit."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno,
            f"not enough space to write in {directory} ({os.strerror(error.errno)}). Existing "
            "files are unchanged; free some space, or choose another output directory",
        ) from None

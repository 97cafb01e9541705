"""Writing files so that an interruption loses nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pmutwin_core.errors import PmutwinError


def require_writable(path: Path) -> None:
    """Refuses an output path before the work that would fill it."""
    if path.is_dir():
        raise PmutwinError(f"{path} is a folder. Name a file to write.")
    if not os.access(path.parent, os.W_OK):
        raise PmutwinError(f"Cannot write {path}: its folder is missing or read-only. Choose another place.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft path with the same suffix, which replaces `path` only once it is whole."""
    require_writable(path)
    draft = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

"""Writing files so that an interruption loses nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pmutwin_core.errors import PmutwinError

CSV, PARQUET, HTML, PLOT = (".csv", ""), (".parquet", ".pq"), (".html", ".htm", ""), (".png", ".svg", ".pdf")


def require_writable(path: Path | str | None, suffixes: tuple[str, ...] = ()) -> None:
    """Refuses an output path before the work that would fill it. Another kind's suffix may be an input's name."""
    if path is None:
        return
    path = Path(path)
    if path.exists() and not path.is_file():
        raise PmutwinError(f"{path} is a folder or a device. Name a file to write.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise PmutwinError(f"Cannot write {path.name}: end its name in {' or '.join(filter(None, suffixes))}.")
    if not os.access(path.parent, os.W_OK):
        raise PmutwinError(f"Cannot write {path}: its folder is missing or read-only. Choose another place.")


@contextmanager
def replacing(path: Path, suffixes: tuple[str, ...] = ()) -> Iterator[Path]:
    """Yields a draft path with the same suffix, which replaces `path` only once it is whole."""
    require_writable(path, suffixes)
    path = path.resolve()  # a link stays a link
    draft = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

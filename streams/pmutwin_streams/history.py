"""The record of events, and of the latest events' waveforms, in SQLite."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pmutwin_core.errors import PmutwinError
from pmutwin_core.messages import Event, decode_event, encode_event, identity

from pmutwin_streams.bus import log

FORMAT_VERSION = 1
KEPT_EVENTS, KEPT_WAVEFORMS = 100_000, 1000
_MOST_QUEUED = 20_000
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS events
    (number INTEGER PRIMARY KEY, identity TEXT UNIQUE, at TEXT DEFAULT CURRENT_TIMESTAMP, json TEXT);
CREATE TABLE IF NOT EXISTS waveforms
    (number INTEGER PRIMARY KEY, event TEXT, kind TEXT, frames BLOB, UNIQUE (event, kind));
PRAGMA user_version = {FORMAT_VERSION};
"""


class History:
    """Writes happen on a thread of their own, so a slow disk delays no verdict. The oldest rows make room."""

    def __init__(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
            if self._database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise PmutwinError(f"{path} comes from a newer pmutwin. Upgrade to read it.")
            self._database.executescript(_SCHEMA)
        except (sqlite3.Error, OSError) as error:
            raise PmutwinError(
                f"Cannot open the history at {path}: {error}. Set PMUTWIN_HOME to a writable folder."
            ) from None
        self._thread, self._asked, self._done, self._failing = ThreadPoolExecutor(1, "history"), 0, 0, False

    def _insert(self, table: str, columns: str, values: tuple[Any, ...], kept: int) -> None:
        def write() -> None:
            try:
                self._database.execute(
                    f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({','.join('?' * len(values))})", values
                )
                self._database.execute(
                    f"DELETE FROM {table} WHERE number <= (SELECT max(number) FROM {table}) - ?", (kept,)
                )
                self._failing = False
            except sqlite3.Error as error:
                if not self._failing:
                    log.warning("Cannot write to the history: %s.", error)
                self._failing = True
            self._done += 1

        if self._asked - self._done < _MOST_QUEUED:
            self._asked += 1
            self._thread.submit(write)

    def add(self, event: Event) -> None:
        if key := identity(event):
            self._insert("events", "identity, json", (repr(key), encode_event(event).decode()), KEPT_EVENTS)

    def add_waveform(self, event: str, kind: str, frames: bytes) -> None:
        self._insert("waveforms", "event, kind, frames", (event, kind, frames), KEPT_WAVEFORMS)

    async def _read(self, query: Callable[[], Any]) -> Any:
        return await asyncio.wrap_future(self._thread.submit(query))

    async def latest(self, count: int) -> list[Event]:
        rows = await self._read(
            lambda: self._database.execute("SELECT json FROM events ORDER BY number DESC LIMIT ?", (count,)).fetchall()
        )
        return [decode_event(text.encode()) for (text,) in reversed(rows)]

    async def waveforms(self, event: str) -> dict[str, bytes]:
        return dict(
            await self._read(
                lambda: self._database.execute(
                    "SELECT kind, frames FROM waveforms WHERE event = ?", (event,)
                ).fetchall()
            )
        )

    def close(self) -> None:
        self._thread.shutdown()
        self._database.close()

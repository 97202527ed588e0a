"""A durable, append-only log of events in SQLite, which any number of processes share."""

import os
import sqlite3
import threading
import time
import uuid
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from linkmine.io.atomic_write import lock_destination
from linkmine.io.source import PathLike
from linkmine.runtime.errors import InputError, LinkmineError
from linkmine.runtime.messages import format_value

_APPLICATION_ID = int.from_bytes(b"LMEV")
_BUSY_TIMEOUT = 10.0
_MAX_RECENT_EVENT_COUNT = 1000
# AUTOINCREMENT never reuses a position, even after old rows are deleted.
_SCHEMA = f"""
CREATE TABLE log (id TEXT NOT NULL) STRICT;
CREATE TABLE events (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT UNIQUE,
    user TEXT NOT NULL,
    item TEXT NOT NULL,
    type TEXT,
    value REAL,
    weight REAL NOT NULL,
    time REAL NOT NULL
) STRICT;
CREATE INDEX events_by_user ON events (user);
CREATE INDEX events_by_pair ON events (user, item);
CREATE INDEX negative_events ON events (user) WHERE weight < 0;
INSERT INTO sqlite_sequence VALUES ('events', 0);
PRAGMA application_id = {_APPLICATION_ID}
"""
_EVENT_COLUMNS = "user, item, type, value, weight"
_REJECTED_ITEMS_QUERY = """
SELECT DISTINCT item FROM events AS negative INDEXED BY negative_events
WHERE user = ? AND weight < 0 AND NOT EXISTS (
    SELECT 1 FROM events
    WHERE user = negative.user AND item = negative.item
        AND position > negative.position AND weight > 0
)
"""


class LoggedEvent(NamedTuple):
    """An event, with its ids as text."""

    user: str
    item: str
    type: str | None
    value: float | None
    weight: float
    """The weight of ``type`` when the event arrived. It is below 0 for any negative event."""


class KeyConflictError(LinkmineError):
    """The idempotency key of the event at ``index`` belongs to a different event."""

    def __init__(self, index: int, key: str) -> None:
        super().__init__(f"the idempotency key {format_value(key)} belongs to a different event")
        self.index = index


class EventStore:
    """A thread-safe handle. Positions ascend in commit order, as SQLite has one writer at a time.

    ``id`` is random, so that a position in one log is never applied to another.
    """

    def __init__(self, path: PathLike, *, create: bool) -> None:
        self._path = Path(path).expanduser().resolve()
        self._read_lock, self._write_lock = threading.Lock(), threading.Lock()
        with ExitStack() as stack:
            try:
                # SQLite does not wait for another worker when it changes the journal mode.
                with lock_destination(self._path) if create else nullcontext():
                    if create and not self._path.exists():
                        self._path.touch(0o600)
                    self._status = self._path.stat()
                    self._writer = stack.enter_context(closing(self._connect()))
                    self._prepare_schema(create)
                # A reader with its own connection never waits for a commit.
                self._reader = stack.enter_context(closing(self._connect()))
                self.id: str = self._reader.execute("SELECT id FROM log").fetchone()[0]
            except (OSError, sqlite3.Error) as error:
                reason = getattr(error, "strerror", error)
                raise InputError(f"cannot open the event log {path}: {reason}") from None
            # Closing at collection serves a mounted application, which gets no lifespan events.
            self.close = weakref.finalize(self, stack.pop_all().close)

    def append(
        self, events: Sequence[LoggedEvent], keys: Sequence[str | None], learnt_position: int
    ) -> int:
        """Commit the events whose keys are new, all or none, and return their number.

        They are on disk on return. Their positions exceed ``learnt_position``, even if the log has
        been restored from a backup that is older than the model.
        """
        stored_count = 0
        with self._write_lock, self._writer as writer:
            if not (self._path.exists() and os.path.samestat(self._status, self._path.stat())):
                raise sqlite3.OperationalError("its file was moved or deleted")
            writer.execute("BEGIN IMMEDIATE")
            writer.execute("UPDATE sqlite_sequence SET seq = ?1 WHERE seq < ?1", [learnt_position])
            now = time.time()
            for index, (event, key) in enumerate(zip(events, keys, strict=True)):
                query = "SELECT user, item, type, value FROM events WHERE key = ?"
                if key is None or (stored := writer.execute(query, [key]).fetchone()) is None:
                    writer.execute(
                        f"INSERT INTO events (key, {_EVENT_COLUMNS}, time) "
                        "VALUES (?, ?, ?, ?, ?, ?, ?)",
                        [key, *event, now],
                    )
                    stored_count += 1
                elif stored != event[:4]:
                    raise KeyConflictError(index, key)
        return stored_count

    def read_recent_events(self, user: str, position: int) -> list[LoggedEvent]:
        """Return the latest events of ``user`` after ``position``, oldest first."""
        rows = self._fetch_rows(
            f"SELECT {_EVENT_COLUMNS} FROM events INDEXED BY events_by_user "
            "WHERE user = ? AND position > ? ORDER BY position DESC LIMIT ?",
            [user, position, _MAX_RECENT_EVENT_COUNT],
        )
        return list(map(LoggedEvent._make, reversed(rows)))

    def read_rejected_items(self, user: str) -> list[str]:
        """Return the items on which the latest event of ``user`` is negative."""
        return [row[0] for row in self._fetch_rows(_REJECTED_ITEMS_QUERY, [user])]

    def read_events(self, position: int) -> list[tuple[int, float, LoggedEvent]]:
        """Return the position, the Unix time and the content of each event after ``position``."""
        rows = self._fetch_rows(
            f"SELECT position, time, {_EVENT_COLUMNS} FROM events "
            "WHERE position > ? ORDER BY position",
            [position],
        )
        return [(row[0], row[1], LoggedEvent(*row[2:])) for row in rows]

    def get_last_position(self) -> int:
        """Return the position of the latest event, or 0."""
        return int(self._fetch_rows("SELECT seq FROM sqlite_sequence", [])[0][0])

    def _fetch_rows(self, query: str, parameters: Sequence[object]) -> list[Any]:
        with self._read_lock:
            return self._reader.execute(query, parameters).fetchall()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self._path, timeout=_BUSY_TIMEOUT, isolation_level=None, check_same_thread=False
        )

    def _prepare_schema(self, create: bool) -> None:
        """Create the tables in an empty database. Reject any other application's, unchanged."""
        with self._writer as writer:
            writer.execute("BEGIN IMMEDIATE" if create else "BEGIN")
            if writer.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                if not create or writer.execute("SELECT 1 FROM sqlite_schema").fetchone():
                    raise sqlite3.DatabaseError("it was not created by linkmine serve --events")
                for statement in _SCHEMA.split(";"):
                    writer.execute(statement)
                writer.execute("INSERT INTO log VALUES (?)", [uuid.uuid4().hex])
        writer.execute("PRAGMA synchronous = FULL")  # in WAL mode, NORMAL does not sync a commit
        writer.execute("PRAGMA fullfsync = ON")  # on macOS, fsync does not flush the drive's cache
        writer.execute("PRAGMA journal_mode = WAL")

"""A collection kept current by a watch, which is resumed or relisted when it ends."""

import json
import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from urllib3 import BaseHTTPResponse

from drainer.clock import backoff_seconds
from drainer.errors import Unavailable
from drainer.kube.transport import ApiError, Json, Request, Transport, interrupt, translated
from drainer.model.objects import is_older

log = logging.getLogger(__name__)

T = TypeVar("T")

_WATCH_SECONDS = 600
_SILENCE_SECONDS = 90  # a healthy watch sends a bookmark about once a minute


@dataclass(frozen=True)
class Listing(Generic[T]):
    path: str
    query: Mapping[str, str]
    read: Callable[[Json], T | None]  # None leaves the object out

    def load(self, transport: Transport) -> tuple[dict[str, T], str]:
        """The objects by UID, and the version that a watch can go on from."""
        items: dict[str, T] = {}
        version = ""
        for page in transport.pages(self.path, self.query):
            version = page["metadata"].get("resourceVersion", "")
            items |= self._read_all(page.pop("items"))  # so none is held while the next is decoded
        return items, version

    def _read_all(self, raws: list[Json]) -> dict[str, T]:
        return {
            raw["metadata"]["uid"]: item for raw in raws if (item := self.read(raw)) is not None
        }


class Informer(Generic[T]):
    def __init__(
        self, transport: Transport, listing: Listing[T], on_change: Callable[[T | None], None]
    ) -> None:
        """`on_change` is given the changed object, or None after a deletion or a new list."""
        self._transport, self._listing, self._on_change = transport, listing, on_change
        self._items: dict[str, T] = {}
        self._version: str | None = None  # of the last list
        self._is_followed = True
        self._watch: _Watch | None = None
        self._lock = threading.Lock()

    @property
    def is_started(self) -> bool:
        return self._version is not None

    def items(self) -> list[T]:
        if not self.is_started:
            self.refresh()
        with self._lock:
            return list(self._items.values())

    def refresh(self) -> None:
        self.reset(*self._listing.load(self._transport))

    def reset(self, items: dict[str, T], version: str) -> None:
        """Takes a fresh list. A watch that is behind that list may be dead, and is replaced."""
        with self._lock:
            watch = self._watch
            if watch and (items == self._items or is_older(version, than=watch.version or "")):
                return  # the watch is up to date, or has moved on since the list was read
            self._items, self._version = items, version
            self._restart()

    def follow(self, is_wanted: bool) -> None:
        with self._lock:
            if is_wanted != self._is_followed:
                self._is_followed = is_wanted
                self._restart()

    def _restart(self) -> None:
        if self._watch:
            self._watch.stop()
        self._watch = None
        if self._is_followed and self._version is not None:
            self._watch = _Watch(self._version)
            threading.Thread(target=self._follow, args=[self._watch], daemon=True).start()

    def _follow(self, watch: "_Watch") -> None:
        failures = 0
        while not watch.stopped.is_set():
            opened_at = self._transport.clock.now()
            error = Unavailable("the watch ended")
            try:
                if watch.version is None:
                    items, watch.version = self._listing.load(self._transport)
                    self._replace(watch, items)
                self._read(watch)
            except Unavailable as caught:
                error = caught
                if isinstance(caught, ApiError) and caught.status not in (401, 429):
                    watch.version = None  # expired, or not allowed: listing still works
            failures = failures + 1 if self._transport.clock.now() < opened_at + 5 else 0
            if failures == 3 and not watch.stopped.is_set():
                log.warning(f"The watch on {self._listing.path} keeps failing: {error}")
            watch.stopped.wait(backoff_seconds(failures - 1, error))

    def _read(self, watch: "_Watch") -> None:
        query = {
            **self._listing.query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(_WATCH_SECONDS),
            "resourceVersion": watch.version or "",
        }
        request = Request("GET", self._listing.path, query)
        for kind, raw in watch.events(self._transport.open(request, _SILENCE_SECONDS)):
            if kind == "ERROR":
                raise ApiError(raw.get("code", 500), json.dumps(raw).encode())
            if kind != "BOOKMARK":
                self._update(
                    watch,
                    raw["metadata"]["uid"],
                    None if kind == "DELETED" else self._listing.read(raw),
                )
            watch.version = raw["metadata"]["resourceVersion"]
            del raw  # or every idle watch would hold its last object whole

    def _update(self, watch: "_Watch", uid: str, item: T | None) -> None:
        with self._lock:
            if watch.stopped.is_set() or self._items.get(uid) == item:
                return
            if item is None:
                del self._items[uid]
            else:
                self._items[uid] = item
        self._on_change(item)

    def _replace(self, watch: "_Watch", items: dict[str, T]) -> None:
        with self._lock:
            if not watch.stopped.is_set():
                self._items = items
        self._on_change(None)


class _Watch:
    def __init__(self, version: str) -> None:
        self.version: str | None = version  # None: list again first
        self.stopped = threading.Event()
        self._response: BaseHTTPResponse | None = None

    def events(self, response: BaseHTTPResponse) -> Iterator[tuple[str, Json]]:
        self._response = response
        try:
            with translated():
                yield from map(_parsed, () if self.stopped.is_set() else _lines(response))
        finally:
            self._response = None
            response.close()

    def stop(self) -> None:
        self.stopped.set()
        if response := self._response:
            interrupt(response)


def _lines(response: BaseHTTPResponse) -> Iterator[bytes]:
    pending: list[bytes] = []  # joined once, since a line can be megabytes
    while chunk := response.read1(65536):
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line, pending = b"".join([*pending, end]), []
            if line:
                yield line
        pending.append(rest)


def _parsed(line: bytes) -> tuple[str, Json]:
    with suppress(ValueError):
        event = json.loads(line)
        if isinstance(event, dict) and {"type", "object"} <= event.keys():
            return event["type"], event["object"]
    raise Unavailable("Kubernetes sent something other than a watch event")

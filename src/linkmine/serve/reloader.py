"""Hot reloading of the served model and of the catalogue, when their files change."""

import logging
import os
import sys
import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import polars as pl

from linkmine.data.ids.mapping import Id, find_indices
from linkmine.io.features import read_titles
from linkmine.io.source import PathLike
from linkmine.recommend._core.predictor import Predictor
from linkmine.recommend.base import Model
from linkmine.recommend.serialization import load_model
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import escape_control_characters, format_option, format_value
from linkmine.serve.catalogue import Catalogue, CatalogueOptions, read_catalogue
from linkmine.serve.events import EventInterpreter
from linkmine.serve.filters import CatalogueIndex
from linkmine.serve.metrics import Metrics

_RELOAD_NICENESS = 10
_POLL_INTERVAL_SECONDS = 0.25
_REMOTE_POLL_INTERVAL_SECONDS = 60
_MAX_RETRY_DELAY = 30.0
log = logging.getLogger("linkmine.serve")


@dataclass(frozen=True)
class LoadedModel:
    """A warmed-up model, with its item ids, titles and catalogue indexed by code."""

    model: Model[Any]
    ranker: Predictor
    rater: Predictor
    event_interpreter: EventInterpreter
    items: list[Id]
    titles: list[str | None] | None
    version: int
    catalogue: CatalogueIndex | None = None
    catalogue_version: int | None = None


class _FileSignature(NamedTuple):
    inode: int
    size: int
    modified_time: int
    changed_time: int


def _read_file_signature(path: Path) -> _FileSignature | None:
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    return _FileSignature(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class _Watch:
    """Detects changes to one source, and retries a failed reload with exponential backoff.

    With ``debounce``, a change counts once two consecutive polls agree on it.
    """

    def __init__(
        self, name: str, read_signature: Callable[[], Hashable], metrics: Metrics, *, debounce: bool
    ) -> None:
        self._name, self._read_signature = name, read_signature
        self._metrics, self._debounce = metrics, debounce
        self._attempted_signature = self._polled_signature = read_signature()
        self._retry_delay = self._retry_time = 0.0
        self._record_outcome(is_stale=False)

    def reload_if_changed(self, reload: Callable[[], None]) -> None:
        signature = self._read_signature()
        is_stable, self._polled_signature = signature == self._polled_signature, signature
        is_changed = signature != self._attempted_signature
        is_due = is_changed or (self.is_stale and monotonic() >= self._retry_time)
        if not is_due or (self._debounce and not is_stable):
            return
        self._attempted_signature = signature
        try:
            reload()
        except Exception as error:  # whatever the file holds, the server keeps running
            self._record_outcome(is_stale=True)
            self._retry_delay = 0.5 if is_changed else min(2 * self._retry_delay, _MAX_RETRY_DELAY)
            self._retry_time = monotonic() + self._retry_delay
            if is_changed:
                reason = escape_control_characters(str(error))
                log.warning("Keeping the old %s: %s", self._name, reason)
        else:
            self._record_outcome(is_stale=False)
        self._metrics.reloads.labels(self._name, "failed" if self.is_stale else "loaded").inc()

    def _record_outcome(self, *, is_stale: bool) -> None:
        self.is_stale = is_stale
        self._metrics.is_stale.labels(self._name).set(is_stale)
        if not is_stale:
            self._metrics.load_time.labels(self._name).set_to_current_time()


class _CatalogueLoader:
    """Reads successive versions of a catalogue, and rejects a file that looks half written."""

    def __init__(self, source: Any, options: CatalogueOptions) -> None:
        self._source, self._options = source, options
        self.is_location = isinstance(source, str | os.PathLike)
        path = Path(source).expanduser() if self.is_location else None
        # A database can change without a change to its main file.
        is_file = path is not None and os.path.isfile(path) and not options.get("query")  # noqa: PTH113
        self._path = path if is_file else None
        self._catalogue: Catalogue | None = None
        self._inode: int | None = None
        self._has_final_newline = False

    def read_signature(self) -> Hashable:
        """Return a value that changes with the file, or else at fixed intervals."""
        if self._path is None:
            return monotonic() // _REMOTE_POLL_INTERVAL_SECONDS
        return _read_file_signature(self._path)

    def load_index(self, loaded: LoadedModel) -> CatalogueIndex:
        """Read the catalogue, and join it to the items of ``loaded``."""
        signature = self._path and _read_file_signature(self._path)
        catalogue = read_catalogue(self._source, self._options, self._catalogue)
        index = CatalogueIndex(catalogue, loaded.ranker.state.item_index)
        if not index.matched_count:
            raise InputError(
                f"{catalogue.origin}: no id in {format_value(catalogue.id_name)} is an item of "
                f"the model, such as {format_value(loaded.items[0])}. To use another column, "
                "pass --catalogue-item"
            )
        if self._path and signature:
            self._check_complete(catalogue, self._path, signature)
        self._catalogue = catalogue
        return index

    def _check_complete(self, catalogue: Catalogue, path: Path, signature: _FileSignature) -> None:
        """Raise if the file may be truncated, which a text format has no footer to show."""
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            has_final_newline = catalogue.is_text and file.read(1) == b"\n"
        if (previous := self._catalogue) is not None:
            if _read_file_signature(path) != signature:
                raise InputError(f"{path} changed while it was read")
            if self._has_final_newline and not has_final_newline:
                raise InputError(f"{path} may be truncated: it no longer ends with a line break")
            is_overwritten = catalogue.is_text and signature.inode == self._inode
            if is_overwritten and 2 * len(catalogue.ids) <= len(previous.ids):
                raise InputError(
                    f"{path} may be truncated: it has {len(catalogue.ids):,} rows, and had "
                    f"{len(previous.ids):,}. If it is complete, replace it by renaming a new file"
                )
        self._inode, self._has_final_newline = signature.inode, has_final_newline


class ModelReloader:
    """Polls the files. A request reads ``loaded_model`` once, and so never sees two versions."""

    def __init__(
        self,
        path: PathLike,
        titles: Any,
        catalogue: Any,
        catalogue_options: CatalogueOptions,
        metrics: Metrics,
    ) -> None:
        if catalogue is None and catalogue_options.keys() - {"encoding"}:
            raise InputError(f"the options of a catalogue need {format_option('catalogue')}")
        self._path = model_path = Path(path).expanduser()
        self._metrics = metrics
        self._titles = None if titles is None else read_titles(titles)
        self._stop_event: threading.Event | None = None
        self._model_watch = _Watch(
            "model", lambda: _read_file_signature(model_path), metrics, debounce=False
        )
        self._publish(self._load_version(1))
        self._catalogue_watch: _Watch | None = None
        if catalogue is not None:
            self._catalogue_loader = loader = _CatalogueLoader(catalogue, catalogue_options)
            if loader.is_location:
                self._catalogue_watch = _Watch(
                    "catalogue", loader.read_signature, metrics, debounce=True
                )
            self._reload_catalogue()

    @property
    def is_stale(self) -> bool:
        """Whether the latest reload of the model or of the catalogue failed."""
        return any(watch and watch.is_stale for watch in (self._model_watch, self._catalogue_watch))

    def start(self) -> None:
        """Poll the files on a thread, until `stop` is called or this reloader is collected."""
        if self._stop_event is None:
            self._stop_event = threading.Event()
            arguments = weakref.WeakMethod(self.reload_if_changed), self._stop_event
            threading.Thread(
                None, _poll_until_stopped, "linkmine-watcher", arguments, daemon=True
            ).start()

    def stop(self) -> None:
        """Stop the polling thread."""
        if self._stop_event is not None:
            self._stop_event.set()
            self._stop_event = None

    def reload_if_changed(self) -> None:
        """Load each changed file. If that fails, keep its previous version."""
        self._model_watch.reload_if_changed(self._reload_model)
        if self._catalogue_watch is not None:
            self._catalogue_watch.reload_if_changed(self._reload_catalogue)

    def _reload_model(self) -> None:
        previous = self.loaded_model
        loaded = self._load_version(previous.version + 1)
        if previous.catalogue is not None:
            index = CatalogueIndex(previous.catalogue.catalogue, loaded.ranker.state.item_index)
            loaded = replace(loaded, catalogue=index, catalogue_version=previous.catalogue_version)
        self._publish(loaded)
        log.info("Now serving version %d: %r.", loaded.version, loaded.model)

    def _reload_catalogue(self) -> None:
        loaded = self.loaded_model
        index = self._catalogue_loader.load_index(loaded)
        version = (loaded.catalogue_version or 0) + 1
        if version == 1:
            log.info("%s", escape_control_characters(index.catalogue.describe()))
        self._publish(replace(loaded, catalogue=index, catalogue_version=version))

    def _publish(self, loaded: LoadedModel) -> None:
        self.loaded_model = loaded
        item_count, index = len(loaded.items), loaded.catalogue
        self._metrics.eligible_items.set(item_count if index is None else index.eligible_count)
        if index is not None:
            log.info(
                "Of the model's %d items, %d are in the catalogue and %d can be listed.",
                item_count,
                index.matched_count,
                index.eligible_count,
            )

    def _load_version(self, version: int) -> LoadedModel:
        model = load_model(self._path)
        _warm_up_model(model)
        titles = None
        if self._titles is not None:
            rows = find_indices(self._titles["item"], model.items)
            titles = self._titles["title"].gather(rows).to_list()
        ranker, rater = Predictor.for_ranking(model, 1), Predictor.for_rating(model, 1)
        items = ranker.state.item_index.id_list
        return LoadedModel(model, ranker, rater, EventInterpreter(model), items, titles, version)


def _poll_until_stopped(reference: weakref.WeakMethod[Any], stop_event: threading.Event) -> None:
    if sys.platform == "linux":  # where niceness is per thread, so a reload yields to requests
        os.nice(_RELOAD_NICENESS)
    while (
        not stop_event.wait(_POLL_INTERVAL_SECONDS)
        and (reload_if_changed := reference()) is not None
    ):
        reload_if_changed()
        del reload_if_changed


def _warm_up_model(model: Model[Any]) -> None:
    """Run each type of query, so that no request waits for a kernel or an index to be built."""
    item = model.items[0]
    user = model.users[int(model._fitted.state.is_warm.argmax())]
    for _ in range(2):
        model.recommend(user, block=item, reasons=1, threads=1)
        model.recommend([user, "\0"], threads=1)  # with an unknown user
        model.recommend(history=[item, "\0"], threads=1)
        model.recommend(user, history=[item], threads=1)
    model.recommend_group([user])
    model.similar(item, threads=1)
    model.predict(
        pl.DataFrame({"user": [user], "item": [item]}), user="user", item="item", threads=1
    )

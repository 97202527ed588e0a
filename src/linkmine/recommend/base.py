"""The base class of all recommenders: fitting, updating, saving, and queries by external id."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self, Unpack, cast, get_type_hints

import numpy as np
import polars as pl

from linkmine.data.ids.mapping import decode_ids
from linkmine.data.interactions import Interactions, as_interactions
from linkmine.io.atomic_write import FileVersion, check_destination, lock_destination
from linkmine.io.interactions.pairs import read_pairs
from linkmine.io.lmk.container import Contents, write_container
from linkmine.io.source import PathLike
from linkmine.io.table.options import TableOptions
from linkmine.io.table.table import Column
from linkmine.linalg.top_k import TopK
from linkmine.recommend._core import id_lookup
from linkmine.recommend._core.baseline import Baseline
from linkmine.recommend._core.capabilities import Capability
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.explanations import (
    Contributions,
    ExplanationQuery,
    attribute_by_cooccurrence,
    build_explanation_columns,
)
from linkmine.recommend._core.fit_context import FeedbackOptions, FitContext
from linkmine.recommend._core.fit_result import FitMetadata, FitResult
from linkmine.recommend._core.interaction_store import InteractionStore, ItemEmbeddings, Updater
from linkmine.recommend._core.predictor import Predictor
from linkmine.recommend._core.scorer import Scorer
from linkmine.recommend._core.state_dict import flatten_state, is_finite, restore_state
from linkmine.recommend._core.titles import add_titles
from linkmine.recommend._core.training_state import TrainingState, ValueScale
from linkmine.recommend._core.updates import (
    append_digest,
    compute_digest,
    describe_update,
    extend_event_log,
    read_update,
)
from linkmine.recommend.hyperparameters import HyperparameterSpec, format_call, hyperparameter
from linkmine.recommend.models.similarity import find_similar_rows
from linkmine.results.lists import build_top_n_table
from linkmine.results.result import Result
from linkmine.runtime.arrays import IndexArray
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize
from linkmine.runtime.parallel import resolve_thread_count
from linkmine.runtime.progress import Progress
from linkmine.runtime.validation import check_int
from linkmine.scale.factory import create_engine
from linkmine.sparse.csr import CSRMatrix

_COOCCURRENCE_SHRINKAGE = 5.0


@dataclass(kw_only=True, eq=False, repr=False)
class Model[ScorerType: Scorer]:
    """A recommender. Construct it with hyperparameters, `fit` it, then query it by your own ids.

    Parameters
    ----------
    seed
        The same data, hyperparameters and seed give the same model.
    threads
        Defaults to every available core, and each method can override it. No result depends on it.
    """

    seed: int = hyperparameter(0, 0, 2**63)
    threads: int | None = None

    learns_from: ClassVar[Literal["ratings", "likes", "either"]]
    uses_time: ClassVar[bool] = False
    uses_order: ClassVar[bool] = False
    engines: ClassVar[tuple[str, ...]] = ()
    capabilities: ClassVar[Capability] = Capability.EXPLANATION

    def __post_init__(self) -> None:
        self._fit_result: FitResult[ScorerType] | None = None
        self._update_state: tuple[InteractionStore, Updater | None] | None = None
        self._file_version: FileVersion | None = None
        self._is_updated = False
        self._selection_objective: str | None = None
        self._check_hyperparameters()

    def fit(self, data: Interactions, *, engine: Any = None, threads: int | None = None) -> Self:
        """Train on ratings or implicit feedback, replacing any earlier fit, and return this model.

        `ALS` and `Hybrid` take an ``engine``: ``gpu``, ``dask``, a scheduler's address or a client.

        Raises
        ------
        ConvergenceError
            If the fit diverges. The model is then unchanged.
        """
        self._check_hyperparameters()
        data = self._add_cold_entities(as_interactions(data))
        predicts_ratings = self._resolve_rating_task(data)
        with Progress(self.name) as progress:
            context = FitContext(
                data,
                ValueScale.from_interactions(data),
                predicts_ratings,
                np.random.default_rng(self.seed),
                progress,
                create_engine(engine, self._resolve_threads(threads), self.name, self.engines),
                self.settings,
                self._get_feedback_options().half_life,
            )
            scorer = self._fit(context)
        if not is_finite(scorer):
            raise context.create_divergence_error("Use hyperparameters closer to the defaults")
        if data.explicit and not predicts_ratings:
            context.notes.append(
                f"It learned from the ratings of {context.scale.positive_threshold:g} and above."
            )
        digests = append_digest([], compute_digest(data))
        metadata = FitMetadata(
            dict(context.hyperparameters), context.half_life, data.repeats, data.info, digests
        )
        info = {
            "method": self.name,
            "settings": context.hyperparameters,
            **context.statistics,
            "repeats": data.repeats,
            "input": data.info,
            "input_digests": list(digests),
            "notes": context.notes,
        } | ({"objective": self._selection_objective} if self._selection_objective else {})
        state = context.build_state(needs_times=self._needs_times, needs_order=self.uses_order)
        self._fit_result, self._update_state = FitResult(state, scorer, metadata, info), None
        return self

    def update(
        self, data: Any = None, *, item_features: Any = None, threads: int | None = None
    ) -> Self:
        """Train on further events, of known or new users and items, and return this model.

        `ALS`, `Hybrid` and `Popularity` update incrementally, in time proportional to the size of
        the update. Other models are refitted on all their events. Do not query the model meanwhile.

        Parameters
        ----------
        data
            `Interactions`, or what `linkmine.read_interactions` takes.
        item_features
            For `Hybrid`, the attributes of new items. For `Content` and `TwoStage`, those of all
            items.
        """
        fitted, threads = self._fitted, self._resolve_threads(threads)
        self._is_updated = True
        data = None if data is None else self._read_update(data)
        digests = fitted.metadata.input_digests
        digest = None if data is None else compute_digest(data)
        skip_notes = []
        if data is not None and digest in digests:
            origin = data.info["origin"]
            skip_notes = [f"Skipped {origin}, because the model already has its events."]
            if item_features is None:
                self._fit_result = replace(fitted, info={**fitted.info, "notes": skip_notes})
                return self
            data = digest = None
        embeddings = None
        if item_features is not None:
            if Capability.ITEM_FEATURES not in self.capabilities:
                raise InputError(
                    f"an update of {self.name} takes no attributes: only Hybrid, Content and "
                    f"TwoStage support {format_option('item_features')}"
                )
            embeddings = self._update_item_features(item_features, threads)
        updated = self._apply_update(data, embeddings, threads)
        digests = append_digest(digests, digest)
        updated.info["input_digests"] = list(digests)
        updated.info["notes"] += skip_notes
        metadata = replace(updated.metadata, input_digests=digests)
        self._fit_result = replace(updated, metadata=metadata)
        for log_id, position in fitted.metadata.log_positions.items():  # a refit drops them
            self._record_log_position(log_id, position)
        return self

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        history: Iterable[object] | Mapping[Any, float] | None = None,
        attributes: Mapping[str, Any] | None = None,
        include_seen: bool | None = None,
        allow: Any = None,
        block: Any = None,
        reasons: int = 0,
        titles: Any = None,
        engine: Any = None,
        threads: int | None = None,
    ) -> Result:
        """Return top-N recommendations for each user. Ties are in the order of `items`.

        Parameters
        ----------
        users
            One id or several. By default, every user that the model was fitted on.
        n
            The length of a list. It is shorter only if too few items are eligible.
        history
            A new user's liked items, or ``{item: rating or amount}``. For a sequential model, the
            clicks so far, in order. With one of ``users``, that user's events since the fit.
        attributes
            For `Hybrid`: the attributes of a new user, such as ``{"age": 30}``.
        include_seen
            Whether to recommend items that the user has interacted with. By default, only a model
            with `recommends_repeats` does.
        allow, block
            The only items that may be recommended, and those that may not.
        reasons
            Explain each recommendation by up to this many of the user's items, in the columns
            ``because`` and ``shares``.
        titles
            ``{item: title}``, or a table or file of them, for a column ``title``.
        engine
            ``gpu``, for many users of a latent factor model.

        Returns
        -------
        Result
            ``user``, ``rank``, ``item``, ``score`` and ``fallback``. The last marks a popular item
            that is listed because the model has no score, or no further score, for this user.
        """
        predictor, notes = Predictor.for_ranking(self, threads), list[str]()
        state = predictor.state
        ids, batch = id_lookup.resolve_users(predictor, users, history, attributes, notes)
        if engine is not None:
            task = f"a list of {self.name}"
            device = create_engine(engine, threads, task, batch.scorer.engines)
            batch = replace(batch, scorer=batch.scorer.to_engine(device))
        blocked = id_lookup.find_blocked_items(state, allow, block, notes)
        lists = predictor.recommend(batch, n, include_seen, blocked)
        notes += lists.notes
        table = build_top_n_table(ids, state.items, lists.top, fallback=lists.is_fallback)
        if check_int("reasons", reasons, 0, 2**31):
            explanations = predictor.explain(lists, reasons)
            table = table.with_columns(build_explanation_columns(explanations, state))
        table = add_titles(table, titles, notes)
        return self._build_result(table, notes, unknown_users=batch.unknown_count, n=n)

    def recommend_group(
        self,
        users: Any,
        n: int = 10,
        strategy: str = "average",
        *,
        include_seen: bool | None = None,
        allow: Any = None,
        block: Any = None,
        titles: Any = None,
        threads: int | None = None,
    ) -> Result:
        """Return a group recommendation: one list of items that no member has interacted with.

        ``strategy`` is ``average``, ``least-misery`` for the members' minimum score, or
        ``most-pleasure`` for their maximum. Scores other than ratings are first min-max normalised
        for each member. The other arguments are those of `recommend`.
        """
        predictor, notes = Predictor.for_ranking(self, threads), list[str]()
        ids, batch = id_lookup.resolve_group(predictor, users, strategy, notes)
        blocked = id_lookup.find_blocked_items(predictor.state, allow, block, notes)
        lists = predictor.recommend(batch, n, include_seen, blocked)
        notes += lists.notes
        table = build_top_n_table(ids, predictor.state.items, lists.top, fallback=lists.is_fallback)
        table = add_titles(table.drop("user"), titles, notes)
        return self._build_result(table, notes, strategy=strategy)

    def predict(
        self,
        pairs: Any,
        *,
        user: Column | None = None,
        item: Column | None = None,
        time_format: str | None = None,
        format: str | None = None,
        threads: int | None = None,
        **options: Unpack[TableOptions],
    ) -> Result:
        """Predict ratings, clipped to the training range, or else scores that only rank.

        Parameters
        ----------
        pairs
            A table or file with a user and an item in each row, (user, item) tuples, or
            `Interactions`.
        user, item
            Their columns. By default those named as in the training data, or else inferred.
        time_format, format, **options
            As for `linkmine.read_interactions`.

        Returns
        -------
        Result
            ``user``, ``item``, ``prediction`` and ``fallback``, in the order of ``pairs``. If the
            user or the item is unknown, the fallback is the mean rating plus the other's bias or,
            for scores, the item's popularity.
        """
        predictor = Predictor.for_rating(self, threads)
        time = None if self.uses_time else False
        pins = {"user": user, "item": item, "time": time, "time_format": time_format}
        table, notes = read_pairs(pairs, pins, self._fitted.metadata.schema, format, options)
        user_ids, user_codes = id_lookup.match_ids(predictor.state.user_index, table["user"])
        item_ids, item_codes = id_lookup.match_ids(predictor.state.item_index, table["item"])
        times = table["time"].to_numpy() if "time" in table else None
        predictions, is_fallback = predictor.predict(user_codes, item_codes, times)
        if unknown_count := int(is_fallback.sum()):
            notes.append(
                f"The fallback answers for {pluralize(unknown_count, 'pair')} with an unlearned id."
            )
        table = pl.DataFrame([user_ids, item_ids])
        table = table.with_columns(prediction=predictions, fallback=is_fallback)
        return self._build_result(table, notes, unknown_pairs=unknown_count)

    def similar(
        self, items: Any = None, n: int = 10, *, titles: Any = None, threads: int | None = None
    ) -> Result:
        """Return the most similar items to one item, to several, or by default to each.

        Returns
        -------
        Result
            ``item``, ``rank``, ``similar`` and ``score``. Only positive scores are listed.
        """
        predictor, notes = Predictor.for_ranking(self, threads), list[str]()
        codes, all_ids = id_lookup.find_items(predictor.state, items), predictor.state.items
        top = predictor.find_similar_items(codes, n)
        table = build_top_n_table(decode_ids(all_ids, codes), all_ids.alias("similar"), top)
        return self._build_result(add_titles(table, titles, notes), notes)

    def audience(
        self, items: Any, n: int = 10, *, include_seen: bool = False, threads: int | None = None
    ) -> Result:
        """Return the users who score an item highest, among those who have not interacted with it.

        Returns
        -------
        Result
            ``item``, ``rank``, ``user`` and ``score``.
        """
        predictor = Predictor.for_ranking(self, threads)
        state = predictor.state
        codes = id_lookup.find_items(state, items)
        top = predictor.find_audience(codes, n, include_seen)
        table = build_top_n_table(state.items.gather(codes), state.users, top)
        return self._build_result(table, [])

    def save(self, path: PathLike) -> None:
        """Save the fitted model for `linkmine.load`. The file holds all ids and user-item pairs.

        Raises
        ------
        InputError
            If the model was loaded from ``path`` and updated, and ``path`` has changed since.
        """
        values = self.state_dict("model")
        arrays = {key: value for key, value in values.items() if isinstance(value, np.ndarray)}
        parameters = {key: value for key, value in values.items() if key not in arrays}
        version = self._file_version
        is_same_file = version is not None and version.path == check_destination(path)
        with lock_destination(path) if is_same_file else nullcontext():
            if version and is_same_file and self._is_updated and version.is_outdated():
                raise InputError(
                    f"{path} has changed since this model was loaded, and saving would lose that "
                    "change. Load it and update it again, or save to another path"
                )
            write_container(Contents("model", parameters, arrays, version), path)
            if is_same_file:
                self._file_version = FileVersion.read(path)

    def state_dict(self, prefix: str) -> dict[str, Any]:
        """Return the arrays and JSON values to save, under dotted keys that start with a prefix."""
        return {
            f"{prefix}:": self.name,
            f"{prefix}.settings": self.settings,
            f"{prefix}.info": self.info,
            **dict(flatten_state(self._fitted.state.materialise(), f"{prefix}.state")),
            **dict(flatten_state(self._fitted.scorer, f"{prefix}.scorer")),
        }

    @classmethod
    def from_state_dict(cls, values: Mapping[str, Any], prefix: str) -> Self:
        """Invert `state_dict`. The return annotation of `_fit` gives the type of the scorer."""
        model, sizes = cls(**values[f"{prefix}.settings"]), dict[str, int]()
        state = restore_state(TrainingState, f"{prefix}.state", values, sizes)
        scorer_type = get_type_hints(cls._fit)["return"]
        scorer = restore_state(scorer_type, f"{prefix}.scorer", values, sizes)
        if cls.learns_from == "ratings" and state.baseline is None:
            raise ValueError(f"{prefix}.state.baseline is missing")
        info = values[f"{prefix}.info"]
        model._selection_objective = info.get("objective")
        # The constructor validates the fitted hyperparameters, which fold-in uses.
        half_life = cls(**info["settings"])._get_feedback_options().half_life
        model._fit_result = FitResult(state, scorer, FitMetadata.from_info(info, half_life), info)
        return model

    def check_no_leakage(self) -> None:
        """Raise `InputError` if the model's inputs may have been derived from held-out data."""

    @classmethod
    def get_hyperparameter_specs(cls) -> dict[str, HyperparameterSpec]:
        """Return the specification of each hyperparameter, with ``seed`` last."""
        declared = sorted(fields(cls), key=lambda field: field.name == "seed")
        return {field.name: field.metadata["spec"] for field in declared if field.metadata}

    @property
    def info(self) -> dict[str, Any]:
        """The metadata of the fit: ``method``, ``settings``, ``input`` and ``notes``."""
        return self._fitted.info

    @property
    def predicts_ratings(self) -> bool:
        """Whether `predict` returns values on the rating scale."""
        return self._rater._fitted.state.baseline is not None

    @property
    def recommends_repeats(self) -> bool:
        """Whether lists include the user's own items by default, as for repeat purchases."""
        return self._selection_objective == "next-basket"

    @property
    def label(self) -> str:
        """The name, with any hyperparameters that differ from the defaults."""
        changed = {
            name: value
            for name, value in self.settings.items()
            if value != getattr(type(self), name) and name != "seed"
        }
        return format_call(self.name, changed) if changed else self.name

    @property
    def settings(self) -> dict[str, Any]:
        """The hyperparameters as passed. ``info["settings"]`` adds the data-dependent defaults."""
        return {name: getattr(self, name) for name in self.get_hyperparameter_specs()}

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def users(self) -> pl.Series:
        return self._fitted.state.users

    @property
    def items(self) -> pl.Series:
        return self._fitted.state.items

    @property
    def learned_from_ratings(self) -> bool:
        return self._fitted.state.scale.explicit

    def __repr__(self) -> str:
        fitted = self._fit_result
        values = self.settings if fitted is None else fitted.metadata.hyperparameters
        shown = {k: v for k, v in values.items() if v is not None and (k, v) != ("seed", 0)}
        return format_call(self.name, shown)

    # Hooks that every model implements.

    def _fit(self, context: FitContext) -> ScorerType:
        """Train on ``context``, and return a scorer for the training users."""
        raise NotImplementedError

    def _fold_in_user(self, history: CSRMatrix) -> Scorer:
        """Return a scorer whose user 0 has ``history``, a row like those of `FitContext.matrix`."""
        raise NotImplementedError

    def _fold_in_sequences(self, log: EventLog, user: int) -> Scorer:
        """Return a scorer of the users of ``log``. It replaces `_fold_in_user` if ``uses_order``.

        ``log`` includes any negative ratings. It continues the training events of ``user``, unless
        that is `INVALID_INDEX`.
        """
        raise NotImplementedError

    # Hooks that are called only if `capabilities` declares them.

    def _explain(self, query: ExplanationQuery) -> Contributions:
        """Attribute the scores of recommended items to the items of the user's history."""
        return attribute_by_cooccurrence(self._fitted.state, query)

    def _create_updater(self, store: InteractionStore) -> Updater | None:
        """Return the incremental updater, or None if this training data requires a refit."""
        raise NotImplementedError

    def _fold_in_attributes(
        self, history: CSRMatrix, attributes: Mapping[str, Any]
    ) -> Scorer | None:
        """Fold in a user with ``attributes``. Return None if none of their values is known."""
        raise NotImplementedError

    def _update_item_features(self, item_features: Any, threads: int) -> ItemEmbeddings | None:
        """Return the embeddings that the updater needs, or None if a refit uses the features."""
        raise NotImplementedError

    # Hooks with a default.

    def _get_feedback_options(self) -> FeedbackOptions:
        """Return the hyperparameters that determine how the training data is interpreted."""
        return FeedbackOptions()

    def _add_cold_entities(self, data: Interactions) -> Interactions:
        """Add the users and items that have features but no events."""
        return data

    def _find_similar_items(self, items: IndexArray, n: int, threads: int) -> TopK:
        """Return the ``n`` nearest items to each of ``items``, by default by co-occurrence."""
        by_user, by_item = self._fitted.state.binary_matrices
        return TopK.from_heaps(
            find_similar_rows(
                by_item, by_user, n, _COOCCURRENCE_SHRINKAGE, rows=items, threads=threads
            )
        )

    @property
    def _ranker(self) -> Model[Any]:
        """The model that answers ranking queries."""
        return self

    @property
    def _rater(self) -> Model[Any]:
        """The model that predicts pairs."""
        return self

    @property
    def _fitted(self) -> FitResult[ScorerType]:
        if self._fit_result is None:
            raise InputError(f"this {self.name} has not been fitted: call fit(data) first")
        return self._fit_result

    @property
    def _baseline(self) -> Baseline:
        baseline = self._fitted.state.baseline
        assert baseline is not None, "only models that predict ratings have a baseline"
        return baseline

    @property
    def _needs_times(self) -> bool:
        return self.uses_time or bool(self._get_feedback_options().half_life)

    def _get_fitted_param(self, name: str) -> Any:
        """Return the value of a hyperparameter that the fit used."""
        if (value := self._fitted.metadata.hyperparameters.get(name)) is None:
            raise InputError(f"this {self.name} was loaded from a file that lacks its {name}")
        return value

    def _check_hyperparameters(self) -> None:
        resolve_thread_count(self.threads)
        for name, spec in self.get_hyperparameter_specs().items():
            if (value := getattr(self, name)) is not None or getattr(type(self), name) is not None:
                setattr(self, name, spec.check(name, value))

    def _resolve_threads(self, threads: int | None) -> int:
        return resolve_thread_count(self.threads if threads is None else threads)

    def _resolve_rating_task(self, data: Interactions) -> bool:
        """Return whether a fit on ``data`` predicts ratings, rather than only ranks."""
        implicit = self._get_feedback_options().implicit
        predicts_ratings = data.explicit and self.learns_from != "likes" and not implicit
        if not predicts_ratings and (self.learns_from == "ratings" or implicit is False):
            raise InputError(
                f"{self.name} needs ratings, and {data.info['origin']} was read as events. "
                f"If its values are ratings, read it with {format_option('explicit', True)}"
            )
        return predicts_ratings

    def _read_update(self, data: Any) -> Interactions:
        """Read new events with the training schema, and validate them for this model."""
        state, metadata = self._fitted.state, self._fitted.metadata
        return read_update(data, state.scale, metadata, state.has_times and self._needs_times)

    def _open_store(self, state: TrainingState) -> tuple[InteractionStore, Updater | None]:
        """Copy ``state`` into a mutable store, and create the updater that reads from it."""
        metadata = self._fitted.metadata
        repeats = metadata.repeats or ("last" if state.scale.explicit else "sum")
        store = InteractionStore(state, repeats, metadata.half_life)
        is_incremental = Capability.PARTIAL_FIT in self.capabilities
        return store, self._create_updater(store) if is_incremental else None

    def _apply_update(
        self, data: Interactions | None, embeddings: ItemEmbeddings | None, threads: int
    ) -> FitResult[ScorerType]:
        """Record ``data`` in the store, then run the updater or else refit."""
        fitted = self._fitted
        if self.uses_order:
            return self._refit(*extend_event_log(fitted.state, data, fitted.metadata), threads)
        self._update_state = self._update_state or self._open_store(fitted.state)
        returns = None if data is None else data.events.returns
        returning_users = np.empty(0, np.uint32)
        if returns is not None:
            remaining, returning_users = self._update_state[0].subtract_returns(returns)
            if remaining is not None:
                self._update_state = self._open_store(remaining)
        store, updater = self._update_state
        batch = replace(store.record(data, embeddings), returning_users=returning_users)
        note = describe_update(batch, store, returns)
        if updater is None:
            self._update_state = None
            events = store.get_state().to_interactions(fitted.metadata.input_info, store.repeats)
            return self._refit(events, note, threads)
        scorer = cast(ScorerType, updater(batch, threads))
        info = {**fitted.info, "notes": [f"{note}."]}
        return FitResult(store.get_state(), scorer, fitted.metadata, info)

    def _refit(self, events: Interactions, note: str, threads: int) -> FitResult[ScorerType]:
        self.fit(events, threads=threads)
        self.info["notes"].append(f"{note}, by fitting {self.name} again.")
        return self._fitted

    def _record_log_position(self, log_id: str, position: int) -> None:
        """Record that the events of the log ``log_id`` have been learnt up to ``position``."""
        self._is_updated = True
        for model in {self, self._ranker}:
            fitted = model._fitted
            positions = {**fitted.metadata.log_positions, log_id: position}
            metadata = replace(fitted.metadata, log_positions=positions)
            info = {**fitted.info, "log_positions": dict(positions)}
            model._fit_result = replace(fitted, metadata=metadata, info=info)

    def _build_result(self, table: pl.DataFrame, notes: list[str], **statistics: object) -> Result:
        return Result(table, {**self.info, **statistics, "notes": notes})

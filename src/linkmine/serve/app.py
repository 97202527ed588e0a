"""The ASGI application and its routes."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import FastAPI, Header, Query, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, Response
from fastapi.security import APIKeyHeader
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic_core import ValidationError, to_json
from starlette.exceptions import HTTPException

from linkmine.io.source import PathLike
from linkmine.serve import errors, handlers, schemas
from linkmine.serve.batching import DynamicBatcher
from linkmine.serve.catalogue import CatalogueOptions
from linkmine.serve.event_store import EventStore
from linkmine.serve.handlers import Json, RequestContext
from linkmine.serve.metrics import Metrics, MetricsMiddleware
from linkmine.serve.middleware import KEY_HEADER, AccessMiddleware, FastPathMiddleware
from linkmine.serve.reloader import ModelReloader

_MAX_INLINE_LENGTH = 100
_IdParameter = Annotated[str, Query(max_length=schemas.MAX_ID_LENGTH)]
_LengthParameter = Annotated[int, Query(ge=1, le=schemas.MAX_LIST_LENGTH)]
_KeyHeader = Annotated[str | None, Header(min_length=1, max_length=schemas.MAX_ID_LENGTH)]


def create_app(
    path: PathLike,
    *,
    titles: Any = None,
    api_key: str | None = None,
    catalogue: Any = None,
    catalogue_options: CatalogueOptions | None = None,
    events: PathLike | None = None,
) -> FastAPI:
    """Create an ASGI application that serves a saved model, and reloads it when its file changes.

    Parameters
    ----------
    titles
        ``{item: title}``, or a table or file of them.
    api_key
        The required value of the ``X-API-Key`` header. If None, only local requests are served.
    catalogue
        A table or file of item attributes and stock, for filters, boosts and diversity caps. Items
        that are out of stock or missing from it are never listed. A file is reloaded.
    catalogue_options
        ``item`` and ``stock`` name those columns. Other keys are the options of every table
        reader, such as ``encoding`` and ``query``.
    events
        The path of a SQLite event log, which is created if necessary. It enables ``POST /events``.
    """
    metrics = Metrics()
    reloader = ModelReloader(path, titles, catalogue, catalogue_options or {}, metrics)
    event_store = None if events is None else EventStore(events, create=True)
    reloader.start()  # an application that is mounted in another gets no lifespan events
    metrics.workers.set(1)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        reloader.start()
        try:
            yield
        finally:
            reloader.stop()

    app = FastAPI(title="linkmine", version=version("linkmine"), lifespan=lifespan, redoc_url=None)
    app.exception_handler(RequestValidationError)(errors.handle_validation_error)
    app.exception_handler(HTTPException)(errors.handle_http_error)
    # The middleware checks the key. This dependency only declares it in the OpenAPI schema.
    security = [Security(APIKeyHeader(name=KEY_HEADER, auto_error=False))] if api_key else []
    _add_routes(app, reloader, event_store, metrics, security)
    app.add_middleware(AccessMiddleware, api_key=api_key)
    # Generating the schema here also spares the event loop that delay.
    app.add_middleware(MetricsMiddleware, metrics=metrics, routes=set(app.openapi()["paths"]))
    return app


def _encode_response(result: Json | errors.RequestError) -> Response:
    if isinstance(result, errors.RequestError):
        return errors.build_error_response(result.status, result.field, str(result))
    # Several times faster than the standard encoder, which would hold the GIL throughout.
    return Response(to_json(result), media_type="application/json")


def _add_routes(
    app: FastAPI,
    reloader: ModelReloader,
    event_store: EventStore | None,
    metrics: Metrics,
    security: list[Any],
) -> None:
    def create_context() -> RequestContext:
        return RequestContext(reloader.loaded_model, event_store, metrics)

    def run_handler(handler: Callable[..., Json], *arguments: object) -> Response:
        try:
            return _encode_response(handler(create_context(), *arguments))
        except errors.RequestError as error:
            return _encode_response(error)

    batcher = DynamicBatcher[schemas.ListRequest, Json | errors.RequestError](
        lambda requests: handlers.handle_recommend_many(create_context(), requests)
    )

    # FastAPI derives the published operation ids from these function names.
    @app.get("/recommend", response_model=schemas.Listed, dependencies=security)
    async def recommend_for_a_user(
        request: Request, user: _IdParameter, n: _LengthParameter = 10
    ) -> Response:
        """Return a user's top-N items. An unknown user gets popular items."""
        if error_response := errors.reject_unknown_parameter(request, "user"):
            return error_response
        return _encode_response(await batcher.submit(schemas.ListRequest(user=user, n=n)))

    @app.post("/recommend", response_model=schemas.Listed, dependencies=security)
    def recommend(request: schemas.ListRequest) -> Response:
        """Return the top-N items for a known user, a new user or a group."""
        return run_handler(handlers.handle_recommend, request)

    async def recommend_inline(body: bytes) -> Response | None:
        """Answer a valid request that is faster than a thread switch. Leave others to the route."""
        try:
            request = schemas.ListRequest.model_validate_json(body)
        except ValidationError:
            return None
        is_large = max(request.n, len(request.history or ())) > _MAX_INLINE_LENGTH
        if is_large or request.group or request.reasons or request.attributes:
            return None
        return _encode_response(await batcher.submit(request))

    app.add_middleware(FastPathMiddleware, path="/recommend", respond=recommend_inline)

    @app.post("/recommend/batch", response_model=schemas.BatchResults, dependencies=security)
    def recommend_batch(request: schemas.BatchRequest) -> Response:
        """Answer several requests of POST /recommend, in order."""
        return run_handler(handlers.handle_batch, request)

    @app.get("/similar", response_model=schemas.Listed, dependencies=security)
    def similar(request: Request, item: _IdParameter, n: _LengthParameter = 10) -> Response:
        """Return the items most similar to an item."""
        if error_response := errors.reject_unknown_parameter(request, "item"):
            return error_response
        return run_handler(handlers.handle_similar, schemas.SimilarRequest(item=item, n=n))

    @app.post("/similar", response_model=schemas.Listed, dependencies=security)
    def find_similar_items(request: schemas.SimilarRequest) -> Response:
        """Return the items most similar to an item, with filters, boosts and diversity caps."""
        return run_handler(handlers.handle_similar, request)

    @app.post("/predict", response_model=schemas.Predictions, dependencies=security)
    def predict(request: schemas.PairsRequest) -> Response:
        """Predict a rating or a score for each user-item pair."""
        return run_handler(handlers.handle_predict, request)

    if event_store is not None:

        @app.post("/events", response_model=schemas.Acknowledgement, dependencies=security)
        def append_events(
            request: schemas.EventsRequest, idempotency_key: _KeyHeader = None
        ) -> Response:
            """Commit events to the log, all or none. They count in their users' next lists."""
            return run_handler(handlers.handle_events, request, idempotency_key)

    @app.get("/metrics", response_class=PlainTextResponse, dependencies=security)
    def get_metrics() -> Response:
        """Return the Prometheus metrics of all workers."""
        if event_store is not None:
            position = reloader.loaded_model.event_interpreter.get_learnt_position(event_store)
            metrics.unlearnt_events.set(max(event_store.get_last_position() - position, 0))
        return Response(metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/health", response_model_exclude_none=True)
    async def health() -> schemas.Health:
        """Return the name and version of the served model. Each reload increments the version."""
        loaded = reloader.loaded_model
        return schemas.Health(
            status="stale" if reloader.is_stale else "ok",
            model=loaded.model.name,
            version=loaded.version,
            catalogue_version=loaded.catalogue_version,
        )

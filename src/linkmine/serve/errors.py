"""Error responses, which all have the JSON keys ``field`` and ``error``."""

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

_MAX_FIELD_LENGTH = 200  # a field's name can come from the request


class RequestError(Exception):
    """A request cannot be answered. ``field`` is the dotted path of the cause."""

    def __init__(self, field: str, message: str, status: int = 422) -> None:
        super().__init__(message)
        self.field, self.status = field, status


def build_error_response(status: int, field: str, message: str) -> JSONResponse:
    """Build an error response that names the invalid ``field``."""
    return JSONResponse({"field": field[:_MAX_FIELD_LENGTH], "error": message}, status)


def reject_unknown_parameter(request: Request, id_parameter: str) -> JSONResponse | None:
    """Return a 422 response for a query parameter that would be ignored, such as ``block``."""
    unknown = [name for name in request.query_params if name not in (id_parameter, "n")]
    return (
        build_error_response(422, unknown[0], f"a GET takes only {id_parameter} and n: use POST")
        if unknown
        else None
    )


async def handle_http_error(_: Request, error: HTTPException) -> JSONResponse:
    """Convert an ``HTTPException`` of the framework to an error response."""
    field = {404: "path", 405: "method"}.get(error.status_code, "body")
    return build_error_response(error.status_code, field, error.detail)


async def handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
    """Report the invalid field without echoing the input, which may not be serialisable."""
    # A union fails once for each of its members, and the deepest error is the most specific.
    detail = max(error.errors()[:4], key=lambda entry: len(entry["loc"]))
    location, *path = detail["loc"]
    segments = [segment for segment in map(str, path) if not _is_union_member(segment)]
    field = location if detail["type"] == "json_invalid" or not segments else ".".join(segments)
    return build_error_response(422, field.encode(errors="replace").decode(), detail["msg"])


def _is_union_member(segment: str) -> bool:
    """Return whether a segment of Pydantic's error location is a union member, not a field."""
    return "[" in segment or segment.startswith(("constrained-", "float"))

"""Model serving: recommendations over HTTP. Requires the ``serve`` extra."""

from linkmine.runtime.errors import check_packages

check_packages("Serving", "fastapi", "uvicorn", "prometheus_client")

from linkmine.serve.app import create_app  # noqa: E402
from linkmine.serve.events import learn_events  # noqa: E402
from linkmine.serve.server import run  # noqa: E402

__all__ = ["create_app", "learn_events", "run"]

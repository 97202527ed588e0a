"""Converting hyperparameters in days to the unit of an event log's times."""

import numpy as np

from linkmine.io.table.times import convert_to_days
from linkmine.recommend._core.event_log import EventLog
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend.hyperparameters import round_significant


def convert_from_days(days: float, log: EventLog) -> float:
    """Return ``days`` in the unit of the times of ``log``."""
    return days / float(convert_to_days(np.ones(1), log.time_range[0])[0])


def resolve_duration(context: FitContext, name: str, days: float | None, default: float) -> float:
    """Record a hyperparameter in days, and return it in the log's unit, as ``default`` is."""
    day = convert_from_days(1, context.event_log)
    return day * context.resolve_param(name, days, max(round_significant(default / day), 1e-9))

"""``linkmine stream``."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from linkmine.cli.options.common import omit_none
from linkmine.cli.options.inputs import VectorInput, expand_option_groups
from linkmine.cli.output import check_output, print_note
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import pluralize
from linkmine.runtime.signals import termination_handler

if TYPE_CHECKING:
    from linkmine.learn.online.harmonic import OnlineHarmonic


@expand_option_groups
def stream(
    data: VectorInput,
    state: Annotated[
        Path | None, Option(help="Checkpoint (.lmk): resumed if it exists, and saved on exit.")
    ] = None,
    centres: Annotated[int | None, Option(help="Maximum centre count. Default: 500.")] = None,
    reach: Annotated[
        float | None, Option(help="Distance beyond which a point is unknown. Default: estimated.")
    ] = None,
    width: Annotated[
        float | None, Option(help="Gaussian kernel bandwidth, as a distance. Default: estimated.")
    ] = None,
    gamma: Annotated[
        float | None, Option(help="Confidence decay. Default: the similarity at --reach.")
    ] = None,
    metric: Annotated[str | None, Option(help="Distance: euclidean (default) or cosine.")] = None,
) -> None:
    """Online label propagation: fit on FILE, then classify each line of standard input."""
    from linkmine.io.atomic_write import lock_destination

    if data.file == "-":
        raise InputError("standard input is the stream, so the labelled vectors must be in a file")
    check_output(state, "-", [".lmk"])
    options = omit_none(centres=centres, reach=reach, width=width, gamma=gamma, metric=metric)
    with nullcontext() if state is None else lock_destination(state, timeout=0):
        learner = _create_learner(data, options)
        if state is not None:
            learner = _resume_learner(learner, data, options, state)
        centre_count = pluralize(learner.info["centres"], "centre")
        print_note(
            f"Starting from {centre_count}, with a reach of {learner.info.get('reach', 0):.4g}."
        )
        _classify_points(learner, data, state)


def _classify_points(learner: OnlineHarmonic, data: VectorInput, state: Path | None) -> None:
    from linkmine.io.point_stream import PredictionWriter, read_points

    point_count, unknown_count = 0, 0
    try:
        writer = PredictionWriter(sys.stdout)
        for point in read_points(learner.columns, learner.n_dimensions, data.get_table_options()):
            try:
                with termination_handler.defer():
                    prediction = learner.step(point.vector, point.label)
            except InputError as error:
                raise InputError(f"standard input, line {point.line}: {error}") from None
            writer.write(point_count if point.id is None else point.id, *prediction)
            point_count, unknown_count = point_count + 1, unknown_count + (prediction.label is None)
    finally:  # checkpoint even after an invalid line or a signal
        with termination_handler.defer():
            if state is not None:
                learner.save(state)  # first, because after SIGHUP nothing can be printed
            print_note(f"Classified {pluralize(point_count, 'point')}; {unknown_count:,} unknown.")
            print_note(*[f"Wrote {state}."] * (state is not None))


def _resume_learner(
    learner: OnlineHarmonic, data: VectorInput, options: dict[str, Any], state: Path
) -> OnlineHarmonic:
    """Return the learner in ``state``, if any. Raise unless it started as ``learner`` does."""
    if state.exists() and Path(data.file).exists() and state.samefile(data.file):
        return learner
    learner.origin_digest = learner.compute_digest()
    if not state.exists():
        return learner
    saved = _load_learner(str(state))
    # A learner that was saved from Python, or by 0.1.0, has no digest.
    is_compatible = (
        (saved.columns, saved.n_dimensions) == (learner.columns, learner.n_dimensions)
        and set(learner.classes) <= set(saved.classes)
        and all(getattr(saved, name) == getattr(learner, name) for name in options)
    )
    if not is_compatible or saved.origin_digest not in (None, learner.origin_digest):
        raise InputError(
            f"{state} holds a learner that started from other vectors or options. Pass it as FILE "
            "to resume it, or choose another --state"
        )
    print_note(f"Resuming {state}.")
    return saved


def _create_learner(data: VectorInput, options: dict[str, Any]) -> OnlineHarmonic:
    from linkmine.learn.online.harmonic import OnlineHarmonic

    if not data.file.lower().endswith(".lmk"):
        return OnlineHarmonic(**options).fit(data.read())
    if options:
        raise InputError(f"--{next(iter(options))} cannot change a saved learner")
    return _load_learner(data.file)


def _load_learner(path: str) -> OnlineHarmonic:
    from linkmine.learn.online.harmonic import OnlineHarmonic
    from linkmine.serialization import load

    if not isinstance(learner := load(path), OnlineHarmonic):
        raise InputError(f"{path} holds no online learner")
    return learner

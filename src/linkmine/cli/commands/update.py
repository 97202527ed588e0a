"""``linkmine update``."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from linkmine.cli.options.inputs import InteractionInput, expand_option_groups
from linkmine.cli.options.models import ItemFeatures, ItemKinds, SavedModel, read_feature_files
from linkmine.cli.output import check_output, generate_output_path, print_note
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_value


@dataclass(frozen=True)
class _UpdateInput(InteractionInput):
    file: Annotated[
        str, Argument(metavar="[FILE]", help="New events, or - for standard input.")
    ] = ""


@expand_option_groups
def update(
    data: _UpdateInput,
    model: SavedModel,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A .lmk file, which may be MODEL. Default: a new one."),
    ] = None,
    item_features: ItemFeatures = None,
    item_kind: ItemKinds = None,
    events: Annotated[
        str | None, Option(help="Event log of linkmine serve. Each event is learnt once.")
    ] = None,
    events_since: Annotated[
        str | None,
        Option(help="ISO time, in UTC by default. Earlier events are only marked as learnt."),
    ] = None,
) -> None:
    """Update a trained model with further ratings or events."""
    from linkmine.recommend.serialization import load_model

    if not (data.file or item_features or events):
        raise InputError("pass a FILE of events, --events or --item-features")
    if events_since and not events:
        raise InputError("--events-since needs --events")
    if (
        events
        and not data.file
        and data != _UpdateInput(threads=data.threads, encoding=data.encoding)
    ):
        raise InputError("the options for reading apply to a FILE, and not to --events")
    since = _parse_time(events_since) if events_since else None
    for source in filter(None, (data.file, events, *(item_features or ()))):
        check_output(output, source, [".lmk"])
    with _lock_output(output, model) as output:
        fitted = load_model(model)
        metadata = fitted._fitted.metadata
        explicit = fitted.learned_from_ratings if data.explicit is None else data.explicit
        data = replace(data, explicit=explicit, repeats=data.repeats or metadata.repeats)
        interactions = data.read(like=metadata.schema) if data.file else None
        features = read_feature_files(item_features, "item", data.encoding, item_kind)
        notes = []
        if data.file or item_features:
            fitted.update(interactions, item_features=features, threads=data.threads)
            notes += fitted.info["notes"]
        if events:
            from linkmine.serve import learn_events

            learn_events(fitted, events, since=since, threads=data.threads)
            notes += fitted.info["notes"]
        fitted.save(output)
    print_note(*notes, f"Wrote {output}.")


def _parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"--events-since takes a time such as 2027-01-31T04:00, not {format_value(text)}"
        ) from None


@contextmanager
def _lock_output(output: Path | None, model: str) -> Iterator[Path]:
    """Lock ``output`` or else an unused path, retrying if a concurrent update creates that path."""
    from linkmine.io.atomic_write import lock_destination

    while True:
        with lock_destination(path := output or generate_output_path(model, ".lmk")):
            if output or not path.exists():
                yield path
                return

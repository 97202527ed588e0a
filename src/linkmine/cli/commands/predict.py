"""``linkmine predict``."""

from typing import Annotated, Any

from typer import Option

from linkmine.cli.options.common import Output
from linkmine.cli.options.inputs import TableInput, expand_option_groups
from linkmine.cli.options.models import SavedModel
from linkmine.cli.output import check_output, write_result


@expand_option_groups
def predict(
    pairs: TableInput,
    model: SavedModel,
    user: Annotated[str | None, Option(help="User column, by name or position.")] = None,
    item: Annotated[str | None, Option(help="Item column, by name or position.")] = None,
    time_format: Annotated[str | None, Option(help="strptime format, such as %d/%m/%Y.")] = None,
    output: Output = None,
) -> None:
    """Rating prediction: score each user-item pair of a table with a trained model."""
    from linkmine.recommend.serialization import load_model

    check_output(output, [model, pairs.file])
    options: Any = {"user": user, "item": item, "time_format": time_format, "format": pairs.format}
    options |= pairs.get_table_options()
    result = load_model(model).predict(pairs.file, threads=pairs.threads, **options)
    write_result(result, output)

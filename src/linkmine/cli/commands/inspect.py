"""``linkmine inspect``."""

import json
from typing import Annotated

from typer import Option

from linkmine.cli.options.dataset_kinds import AnyInput, Kind, infer_input_schema
from linkmine.cli.options.inputs import expand_option_groups


@expand_option_groups
def inspect(
    data: AnyInput,
    kind: Kind = None,
    as_json: Annotated[bool, Option("--json", help="Print the schema as JSON.")] = False,
) -> None:
    """Infer a file's schema: print its kind and column roles, the evidence, and the overrides."""
    schema = infer_input_schema(data, data.list_sources(), kind, is_final=False)
    if as_json:
        print(json.dumps(schema.to_dict() | {"evidence": [schema.kind_evidence, *schema.evidence]}))
    else:
        print(schema)

"""``linkmine label``."""

from typing import Annotated, Any

from typer import Argument, Option

from linkmine.cli.options.common import Output
from linkmine.cli.options.inputs import expand_option_groups
from linkmine.cli.options.knn_graph import SimilarityGraphInput
from linkmine.cli.output import check_output, print_note, write_result
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, format_values


@expand_option_groups
def label(
    data: SimilarityGraphInput,
    labels_file: Annotated[
        str | None,
        Argument(metavar="[LABELS]", help="File of ids and labels. Default: FILE's labels."),
    ] = None,
    output: Output = None,
    method: Annotated[str, Option(help="Propagation method: auto, harmonic or poisson.")] = "auto",
    gamma: Annotated[
        float | None,
        Option(
            help="Harmonic only: Laplacian diagonal shift, which decays confidence. Default: 0."
        ),
    ] = None,
    label_weight: Annotated[
        float | None,
        Option(help="Harmonic only: weight of soft label constraints. Default: hard constraints."),
    ] = None,
    suggest: Annotated[
        int | None, Option(min=1, help="Number of items to suggest for labelling instead.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Cross-validate the known labels.")] = False,
) -> None:
    """Label propagation: semi-supervised classification, with active learning suggestions."""
    from linkmine import learn
    from linkmine.io.labels import read_labels

    check_output(output, [data.file, labels_file])
    is_regularised = gamma is not None or label_weight is not None
    if is_regularised and (check or method.lower() not in ("auto", "harmonic")):
        raise InputError("--gamma and --label-weight require --method harmonic, without --check")
    graph, labels = data.read_graph_and_labels()
    notes = list[str]()
    threads = data.threads
    if labels_file is not None:
        extra = read_labels(labels_file, graph.ids, notes, {"encoding": data.encoding}).decode()
        if labels is not None and labels.count():
            verb = "add to" if labels.has_nulls() else "replace"
            notes.append(f"These labels {verb} those in {data.file}.")
        labels = extra.fill_null(labels) if labels is not None and labels.has_nulls() else extra
        print_note(*notes)
    if labels is None or not labels.count():
        if suggest is None:
            raise InputError(
                f"{data.file} has no labels. Pass a LABELS file, set {format_option('labels')}, "
                "or use --suggest 10 to list the items to label first"
            )
        write_result(learn.suggest(graph, None, suggest, threads=threads), output)
        return
    if not (labels.has_nulls() or is_regularised or check or suggest):
        print_note("All items are labelled, so the labels are cross-validated.")
        check = True
    result: Any
    if check:
        result = learn.check_labels(graph, labels, method, threads=threads)
    elif is_regularised:
        options: Any = {"gamma": gamma or 0.0, "label_weight": label_weight}
        result = learn.harmonic(graph, labels, **options, threads=threads)
    else:
        result = learn.label(graph, labels, method, threads=threads)
    if not check and (suggest or labels.has_nulls()):
        suggestions = learn.suggest(graph, result, suggest or 5, threads=threads)
        result.info["notes"].append(
            f"Label these next: {format_values(suggestions.table['node'])}."
        )
        result = suggestions if suggest else result
    write_result(result, output, min_terminal_rows=suggest or 0)

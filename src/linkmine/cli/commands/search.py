"""``linkmine search``."""

from typing import Annotated

from typer import Argument, Option

from linkmine.cli.options.common import Output
from linkmine.cli.options.inputs import TableInput, expand_option_groups, print_input_summary
from linkmine.cli.output import check_output, write_result


@expand_option_groups
def search(
    data: TableInput,
    terms: Annotated[list[str], Argument(metavar="WORD...", help="Query terms.")],
    links: Annotated[str | None, Option(help="Edge list over the document ids.")] = None,
    rerank: Annotated[
        str | None,
        Option(help="Reranker: neighbours (default with links), pagerank, hits or none."),
    ] = None,
    weight: Annotated[
        float | None, Option(help="Weight of the link score; the best text score is 1.")
    ] = None,
    scoring: Annotated[str, Option(help="Scoring function: bm25 or tfidf.")] = "bm25",
    language: Annotated[str, Option(help="Stemmer language, or none.")] = "english",
    id: Annotated[str | None, Option(help="Id column, by name or position.")] = None,
    text: Annotated[list[str] | None, Option(help="Text column. Repeatable.")] = None,
    top: Annotated[int, Option("--top", "-n", min=1, help="Number of results.")] = 10,
    output: Output = None,
) -> None:
    """Full-text search by BM25 or tf-idf, with optional link-based reranking."""
    import linkmine as lm

    check_output(output, [data.file, links])
    options = data.get_table_options()
    documents = lm.read_documents(data.file, id=id, text=text, format=data.format, **options)
    print_input_summary(documents)
    graph = print_input_summary(lm.read_graph(links, threads=data.threads)) if links else None
    stemmer = None if language.lower() == "none" else language.lower()
    index = lm.rank.SearchIndex(documents, graph, scoring=scoring.lower(), language=stemmer)
    result = index.search(" ".join(terms), top, rerank=rerank, weight=weight)
    write_result(result, output, None, ("node", "score", "start"), min_terminal_rows=top)

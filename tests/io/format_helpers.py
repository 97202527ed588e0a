"""Reading through the format entry points, without the schema inference above them."""

from linkmine.io.baskets.formats import read_basket_format
from linkmine.io.formats import detect_format
from linkmine.io.graphs.formats import read_graph_format
from linkmine.io.source import Source


def read_edges(path, format=None, *, weighted=True, label=None):
    source = Source(path)
    format = format or detect_format(source)
    return read_graph_format(source, format, weighted=weighted, label=label, threads=1)


def list_pairs(edges):
    return list(zip(edges.ids.gather(edges.sources), edges.ids.gather(edges.targets), strict=True))


def get_columns(table):
    return {} if table is None else {column.name: column.to_list() for column in table.frame}


def read_basket_input(path, format=None, **options):
    """Return the entries, or the layout and the columns that the table callback receives."""

    def describe_table(table, layout):
        (batch,) = list(table.batches) or [None]
        columns = [] if batch is None else [column.to_list() for column in batch.columns]
        return layout, dict(zip(table.columns, columns, strict=False))

    source = Source(path)
    return read_basket_format(source, format or detect_format(source), describe_table, **options)


def list_baskets(entries):
    baskets = [set() for _ in entries.ids]
    for basket, item in zip(
        entries.basket_codes, entries.items.gather(entries.item_codes), strict=True
    ):
        baskets[basket].add(item)
    return baskets

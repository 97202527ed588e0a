"""Exact spreads by enumerating every live-edge sample, without linkmine."""

from itertools import product
from math import prod

import networkx as nx
from hypothesis import strategies as st

nodes = st.integers(0, 5)


@st.composite
def edge_probabilities(draw, model):
    """Draw ``{(source, target): probability}``. Under linear threshold, in-edges sum to <= 1."""
    pairs = draw(
        st.lists(
            st.tuples(nodes, nodes).filter(lambda e: e[0] != e[1]),
            min_size=1,
            max_size=8,
            unique=True,
        )
    )
    edges = {pair: draw(st.sampled_from([0, 0.1, 0.5, 0.8, 1])) for pair in pairs}
    if model == "cascade":
        return edges
    return {
        (a, b): p / max(sum(q for (_, c), q in edges.items() if c == b), 1)
        for (a, b), p in edges.items()
    }


def iter_worlds(edges, model):
    """Yield each set of live edges as a graph, with its probability."""
    all_nodes = {node for pair in edges for node in pair}
    if model == "cascade":
        choices = [[(pair, p), (None, 1 - p)] for pair, p in edges.items()]
    else:
        in_edges = (
            [(pair, p) for pair, p in edges.items() if pair[1] == node] for node in all_nodes
        )
        choices = [[*options, (None, 1 - sum(p for _, p in options))] for options in in_edges]
    for outcome in product(*choices):
        if (probability := prod(p for _, p in outcome)) > 1e-12:
            world = nx.empty_graph(all_nodes, nx.DiGraph)
            world.add_edges_from(pair for pair, _ in outcome if pair)
            yield world, probability


def compute_activation_times(edges, model, seeds):
    """Return ``{(node, step): the probability that the node is activated at that step}``."""
    probabilities = {}
    for world, probability in iter_worlds(edges, model):
        for step, layer in enumerate(nx.bfs_layers(world, list(seeds))):
            for node in layer:
                probabilities[node, step] = probabilities.get((node, step), 0) + probability
    return probabilities


def compute_spread(edges, model, seeds):
    return sum(compute_activation_times(edges, model, seeds).values())

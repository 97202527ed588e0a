"""Random graph generators, in time linear in the edge count. Nodes are numbered from 0."""

from linkmine.generate import demo
from linkmine.generate.fiedler import FiedlerModel, fiedler
from linkmine.generate.independent_edges import chung_lu, erdos_renyi, rmat, stochastic_blocks
from linkmine.generate.preferential_attachment import barabasi_albert, copying
from linkmine.generate.rewiring import rewire, watts_strogatz

__all__ = [
    "FiedlerModel",
    "barabasi_albert",
    "chung_lu",
    "copying",
    "demo",
    "erdos_renyi",
    "fiedler",
    "rewire",
    "rmat",
    "stochastic_blocks",
    "watts_strogatz",
]

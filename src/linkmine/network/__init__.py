"""Network analysis: structure, distances, community detection and link prediction."""

from linkmine.network.communities import communities
from linkmine.network.components import components
from linkmine.network.distances import diameter, distances
from linkmine.network.k_core import cores
from linkmine.network.link_prediction import evaluate_links, links
from linkmine.network.null_models.comparison import Verdict, verdict
from linkmine.network.oddball import odd_nodes
from linkmine.network.power_law.goodness_of_fit import power_law
from linkmine.network.shortest_paths import distances_from, path
from linkmine.network.summary import Summary, summary
from linkmine.network.triangles import clustering

__all__ = [
    "Summary",
    "Verdict",
    "clustering",
    "communities",
    "components",
    "cores",
    "diameter",
    "distances",
    "distances_from",
    "evaluate_links",
    "links",
    "odd_nodes",
    "path",
    "power_law",
    "summary",
    "verdict",
]

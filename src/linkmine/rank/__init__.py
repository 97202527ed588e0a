"""Node centrality (PageRank, HITS, Katz, betweenness, closeness) and rank correlation."""

from linkmine.rank.betweenness import betweenness
from linkmine.rank.closeness import closeness, harmonic_centrality
from linkmine.rank.degree import degree
from linkmine.rank.eigenvector import eigenvector
from linkmine.rank.ergodicity import diagnose_walk
from linkmine.rank.hits import hits
from linkmine.rank.katz import katz
from linkmine.rank.pagerank import pagerank
from linkmine.rank.rank_correlation import agreement, kendall_tau
from linkmine.rank.retrieval import SearchIndex, search
from linkmine.rank.trustrank import spam_mass, trustrank

__all__ = [
    "SearchIndex",
    "agreement",
    "betweenness",
    "closeness",
    "degree",
    "diagnose_walk",
    "eigenvector",
    "harmonic_centrality",
    "hits",
    "katz",
    "kendall_tau",
    "pagerank",
    "search",
    "spam_mass",
    "trustrank",
]

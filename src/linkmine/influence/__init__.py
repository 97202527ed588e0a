"""Influence maximisation, spread estimation, sensor placement and submodular maximisation."""

from linkmine.influence._diffusion.model import Options
from linkmine.influence.baselines import Comparison, compare
from linkmine.influence.celf import celf
from linkmine.influence.imm import seeds
from linkmine.influence.sensor_placement import sensors
from linkmine.influence.simulation import spread
from linkmine.influence.submodular.maximization import lazy_greedy
from linkmine.influence.submodular.objectives import Coverage, FacilityLocation, Objective

__all__ = [
    "Comparison",
    "Coverage",
    "FacilityLocation",
    "Objective",
    "Options",
    "celf",
    "compare",
    "lazy_greedy",
    "seeds",
    "sensors",
    "spread",
]

"""Matrix factorisation with trust propagation (Jamali and Ester, RecSys 2010)."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from linkmine.data.graph import Graph
from linkmine.data.ids.mapping import find_indices
from linkmine.linalg.spgemm import multiply_dense
from linkmine.recommend._core.fit_context import FitContext
from linkmine.recommend.hyperparameters import hyperparameter
from linkmine.recommend.models.als.model import ALS, UserPenalty
from linkmine.recommend.models.als.solver import QuadraticPenalty
from linkmine.runtime.arrays import Float32Array, as_float32
from linkmine.runtime.errors import InputError
from linkmine.runtime.messages import format_option, pluralize
from linkmine.sparse.csr import CSRMatrix


@dataclass(eq=False, repr=False)
class SocialMF(ALS):
    """Social matrix factorisation: `ALS` with a penalty on each user's distance from their friends.

    The distance is to the weighted mean of the friends' vectors.

    Parameters
    ----------
    friends
        A graph over the users' ids, in which an edge runs from a user to one whom they trust. Each
        user's weights are scaled to sum to 1. It is needed only to fit, and is not saved.
    strength
        The weight of that penalty, as a multiple of ``regularization``. With 0, this is `ALS`.
    """

    friends: Graph | None = None
    strength: float = hyperparameter(0.3, 0.0, 1e6, step=3)

    engines = ()

    def _create_user_penalty(self, context: FitContext) -> UserPenalty | None:
        if not isinstance(self.friends, Graph):
            raise InputError(
                f"SocialMF needs a Graph of the users: pass {format_option('friends')}"
            )
        trust = _build_trust_matrix(self.friends, context)
        if not self.strength:
            return None
        threads, has_friends = context.threads, (trust.degrees() > 0).astype(np.float32)
        trusted_by = trust.transpose(threads=threads)
        # The penalty is |M X|^2 for M = I - T. All users are updated at once, which is safe if each
        # one's quadratic coefficient is at least its row sum of |M|'|M|.
        coefficients = as_float32(2 * (has_friends + trust.column_sums))

        def approximate_penalty(users: Float32Array) -> QuadraticPenalty:
            weight = np.float32(self.strength * context.hyperparameters["regularization"])
            weight *= context.mean_sqrt_counts[0] if context.predicts_ratings else 1
            friend_means = multiply_dense(trust, users, threads=threads)
            differences = (users - friend_means) * has_friends[:, None]
            gradient = differences - multiply_dense(trusted_by, differences, threads=threads)
            return QuadraticPenalty(weight * coefficients, weight * gradient)

        return approximate_penalty


def _build_trust_matrix(graph: Graph, context: FitContext) -> CSRMatrix:
    """Return the graph's edges between different users, with each user's weights summing to 1."""
    users = context.data.users
    adjacency = graph.outgoing(threads=context.threads).drop_zeros()
    codes = find_indices(users, graph.ids).cast(pl.Int64).fill_null(-1).to_numpy()
    trust = adjacency.relabel(codes, len(users), threads=context.threads)
    if not trust.n_entries:
        raise InputError(
            f"no edge of {graph.info['origin']} joins two users of {context.data.info['origin']}"
        )
    totals = trust.row_sums(trust.values())
    context.notes.append(
        f"{pluralize(int(np.count_nonzero(totals)), 'user')} of {len(users):,} have friends with "
        f"data. Passed over {pluralize(adjacency.n_entries - trust.n_entries, 'link')} "
        "to oneself or to a node without any."
    )
    return replace(trust, weights=trust.values() / totals[trust.row_indices()])

"""Confidence intervals."""


def get_t_quantile(n_samples: int) -> float:
    """Return the half-width of a 95% confidence interval in standard errors, by Student's t.

    >>> round(get_t_quantile(11), 3)
    2.228
    """
    from scipy.special import stdtrit

    return float(stdtrit(n_samples - 1, 0.975))

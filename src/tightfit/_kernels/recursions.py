"""Many linear recursions at once, one in each lane of the last axis."""

import numpy as np

from tightfit._kernels.jit import fast


@fast
def recur(signals: np.ndarray, P: np.ndarray, is_given: np.ndarray) -> None:
    """Add Σ P[lag] @ signals[k − lag] to signals[k] at each step that is not given. The sum starts at lag 1."""
    steps, outputs, lanes = signals.shape
    for k in range(steps):
        if is_given[k]:
            continue
        for lag in range(1, len(P)):
            for i in range(outputs):
                for j in range(outputs):
                    present = signals[k, i]
                    past = signals[k - lag, j]
                    weights = P[lag, i, j]
                    for lane in range(lanes):
                        present[lane] += weights[lane] * past[lane]

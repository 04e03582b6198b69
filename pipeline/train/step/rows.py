"""A row as the loss sees it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Row:
    """The loss is the sum of `weights[i]` times the cross-entropy of `tokens[i + 1]`.

    `size` counts the tokens that the model reads. What follows the last weight is dropped.
    """

    def __init__(self, tokens: ArrayLike, weights: ArrayLike) -> None:
        self.weights: NDArray[Any] = np.trim_zeros(np.asarray(weights, np.float32), "b")
        self.size, self.targets = len(self.weights), int(np.count_nonzero(self.weights))
        self.tokens: NDArray[Any] = np.asarray(tokens, np.int64)[: self.size + 1]


def shared(first: Row, second: Row) -> int:
    """The places at which both rows have read the same tokens, and predict the same one."""
    count = min(first.size, second.size) + 1
    differences = np.flatnonzero(first.tokens[:count] != second.tokens[:count])
    return max(int(differences[0] if len(differences) else count) - 1, 0)


def common_start(rows: list[Row], size: int) -> Row:
    """One row for the first `size` places, which all of `rows` share."""
    row = Row([], [])
    row.tokens, row.size = rows[0].tokens[: size + 1], size
    row.weights = np.sum([one.weights[:size] for one in rows], 0)
    row.targets = int(np.count_nonzero(row.weights))
    return row

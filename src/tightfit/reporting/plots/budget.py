"""The shares of an uncertainty budget."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.reporting.plots.style import PROBABLE, axes, plain

#: A source's name is wrapped at so many characters, and cut after two lines.
LABEL_WIDTH = 30
#: The axis runs this far past the longest bar, to leave room for its label.
LABEL_ROOM = 1.4


def plot_shares(names: Sequence[str], shares: Floats, sizes: Sequence[str], ax: Any) -> Any:
    """A bar for each source, the largest on top, labelled with its standard uncertainty."""
    ax = axes(ax)
    order = np.argsort(shares, kind="stable")
    bars = ax.barh(range(len(order)), 100 * shares[order], color=PROBABLE)
    ax.bar_label(bars, [f"u = {sizes[k]}" for k in order], padding=3, fontsize="small")
    labels = ["\n".join(map(plain, textwrap.wrap(names[k], LABEL_WIDTH, max_lines=2))) for k in order]
    ax.set_yticks(range(len(order)), labels, fontsize="small")
    ax.set(xlabel="share of the variance (%)", xlim=(0, 100 * LABEL_ROOM * (shares.max() or 1.0)))
    ax.set_xticks([tick for tick in ax.get_xticks() if tick <= min(100, ax.get_xlim()[1])])
    return ax

"""The README's picture. It runs the README's first example, so that the two cannot disagree."""

import re
from pathlib import Path

from matplotlib import pyplot

TOLERANCE = 0.06

readme = (Path(__file__).parent.parent / "README.md").read_text("utf-8")
example = {}
exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], example)
bar = example["bar"]
band = example["gauge"].band()

figure, ax = pyplot.subplots(figsize=(8, 2.8), layout="constrained")
ax.plot(bar, example["shown"] - bar, ".", color="0.45", markersize=4, label="readings")
ax.fill_between(bar, band["worst_lower"], band["worst_upper"], color="#fdd9b0", label="guaranteed limits")
ax.fill_between(bar, band["lower"], band["upper"], color="#3b86c4", label="95 % limits")
ax.hlines(
    [-TOLERANCE, TOLERANCE], bar[0], bar[-1], color="black", linestyle="--", linewidth=1, label="tolerance on the bias"
)
ax.set(xlabel="pressure (bar)", ylabel="shown less true (bar)", xlim=(bar[0], bar[-1]))
ax.spines[["top", "right"]].set_visible(False)
figure.legend(loc="outside upper center", ncols=4, frameon=False)
figure.savefig("two_limits.png", dpi=100)

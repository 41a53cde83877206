"""The README's picture: what a rounded thermocouple table says about its curve and two of its coefficients."""

import numpy as np
from matplotlib import pyplot

import tightfit as tf
from tightfit.cli.commands.demo import FORMULA, TYPE_J

t = np.arange(-210, 761)
table = {"t_degC": t, "emf_mV": np.polynomial.polynomial.polyval(t, TYPE_J).round(3)}
fit = tf.fit(FORMULA, table, noise=tf.Rounded(step=0.001))

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
fit.plot("residuals", ax=left)
fit.plot("set", parameters=("t_degC^2", "t_degC^3"), ax=right)
right.plot(*TYPE_J[2:4], "k*", markersize=9)
right.annotate("NIST's values", TYPE_J[2:4], (35, 8), textcoords="offset points", arrowprops={"arrowstyle": "-"})
figure.savefig("thermocouple.png", dpi=100)

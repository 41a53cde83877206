"""The product's filter for a system of the references."""

import numpy as np

import tightfit as tf


def filter_for(system, **options):
    """A filter that is told the system's true matrices and bounds, unless `options` say otherwise."""
    noises = {"process_noise": tf.Uniform(bound=system.w), "measurement_noise": tf.Uniform(bound=system.v)}
    matrices = {"A": system.A, "B": np.eye(len(system.A)), "G": system.G, "C": system.C}
    return tf.Filter(**matrices | noises | {"initial": (-3, 3)} | options)


def filter_of(machine, **options):
    """The same for a nonlinear machine."""
    noises = {"process_noise": tf.Uniform(bound=machine.w), "measurement_noise": tf.Uniform(bound=machine.v)}
    return tf.Filter(**machine.expressions | noises | {"initial": machine.initial} | options)


def held(track, x, kind=""):
    """At each step, whether the probable box, or with "worst_" the guaranteed one, holds the whole state."""
    return ((getattr(track, f"{kind}lower") <= x) & (x <= getattr(track, f"{kind}upper"))).all(axis=-1)

"""The product's filter for a system of the references."""

import numpy as np

import tightfit as tf


def filter_for(system, **options):
    """A filter that is told the system's true matrices and bounds, unless `options` say otherwise."""
    noises = {"process_noise": tf.Uniform(bound=system.w), "measurement_noise": tf.Uniform(bound=system.v)}
    matrices = {"A": system.A, "B": np.eye(len(system.A)), "G": system.G, "C": system.C}
    return tf.Filter(**matrices | noises | {"initial": (-3, 3)} | options)

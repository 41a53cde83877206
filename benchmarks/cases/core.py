"""The main job, beside highspy and hopsy."""

import time
import warnings

import highspy
import numpy as np

import tightfit as tf
from benchmarks.harness import Case, seconds
from benchmarks.problems import BOUND, effective_size, problem

with warnings.catch_warnings(action="ignore"):
    import hopsy

SIZES = [(6, 300), (20, 2000), (50, 5000)]
KINDS = ["sorted polynomial", "±1 inputs", "lagged outputs", "repeated rows"]
NOISE = tf.Uniform(bound=BOUND)
EFFECTIVE = 20_000


def highs_box(X, y):
    """The 2n programmes on one model, each warm-started from the last, with presolve off."""
    (m, n), solver = X.shape, highspy.Highs()
    for name, value in {"output_flag": False, "presolve": "off", "threads": 1}.items():
        solver.setOptionValue(name, value)
    solver.addVars(n, np.full(n, -np.inf), np.full(n, np.inf))
    columns = np.arange(n, dtype=np.int32)
    solver.addRows(
        m, y - BOUND, y + BOUND, m * n, np.arange(0, m * n, n, dtype=np.int32), np.tile(columns, m), X.ravel()
    )
    limits = []
    for goal in np.r_[np.eye(n), -np.eye(n)]:
        solver.changeColsCost(n, columns, goal)
        solver.run()
        limits.append(solver.getObjectiveValue())
    return np.array(limits)


def rounded_body(X, y):
    """The set's facets alone, in the frame that whitens its draws. The peer gets this for nothing."""
    posed = tf.Problem(X, y, noise=NOISE)
    (G, h), draws = posed.set.halfspaces(irredundant=True), posed.sample(20_000)
    normals, offsets = G @ np.linalg.cholesky(np.cov(draws.T)), h - G @ draws.mean(axis=0)
    lengths = np.linalg.norm(normals, axis=1)
    return normals / lengths[:, None], offsets / lengths


def hopsy_seconds(normals, offsets):
    """The time for the effective draws, with the best of hopsy's coordinate and billiard walks and their settings."""
    n, posed = normals.shape[1], hopsy.Problem(normals, offsets)
    walks = [(hopsy.UniformCoordinateHitAndRunProposal, n * k, None) for k in (1, 4)]
    walks += [(hopsy.BilliardWalkProposal, 1, k * n**0.5) for k in (1, 2, 4)]

    def run(proposal, thinning, step, count):
        chain = hopsy.MarkovChain(posed, proposal, starting_point=np.zeros(n))
        if step:
            chain.proposal.stepsize = step
        start = time.perf_counter()
        draws = hopsy.sample(chain, hopsy.RandomNumberGenerator(1), count, thinning, n_procs=1)[1][0]
        return (time.perf_counter() - start) / effective_size(draws) * EFFECTIVE

    best = min(walks, key=lambda walk: run(*walk, 2000))
    return run(*best, 10_000)


def our_seconds(normals, offsets):
    """The same for our chains, once they are set up."""
    posed = tf.Problem(normals, offsets, noise=tf.Rounded(step=1e6), constraints=(normals, offsets))
    walk = posed.posterior.density.sampler(np.random.default_rng(0))
    draws = walk.draw(100_000)
    effective = sum(effective_size(draws.points[draws.chain == chain]) for chain in range(walk.chains))
    return seconds(lambda: walk.draw(100_000)) / effective * EFFECTIVE


def cases():
    for kind, (n, m) in [("Gaussian", size) for size in SIZES] + [(kind, SIZES[1]) for kind in KINDS]:
        X, y = problem(n, m, kind)
        body, label = rounded_body(X, y), f"{kind}, {n} × {m:,}"
        found, theirs = tf.estimate(X, y, noise=NOISE), highs_box(X, y)
        worst = found.worst_case
        assert np.allclose(np.r_[worst.lower, -worst.upper], theirs, atol=1e-4 * worst.radius, rtol=0)
        box, walk = seconds(lambda X=X, y=y: highs_box(X, y)), hopsy_seconds(*body)
        note = f"radius {found.radius / found.certificate.radius_floor - 1:.1%} above its floor"
        yield Case(
            f"Whole job, {label}", lambda X=X, y=y: tf.estimate(X, y, noise=NOISE), "peer floor", box + walk, note
        )
        yield Case(
            f"Guaranteed box, {label}", lambda X=X, y=y: tf.Problem(X, y, noise=NOISE).worst_case(), "highspy", box
        )
        if kind == "Gaussian":
            yield Case(f"{EFFECTIVE:,} effective draws, {label}", our_seconds(*body), "hopsy", walk)

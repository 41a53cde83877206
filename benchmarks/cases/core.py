"""The main job, beside highspy and hopsy."""

import warnings
from functools import cached_property

import highspy
import numpy as np

import tightfit as tf
from benchmarks.harness import Case, Measured, clock, seconds
from benchmarks.problems import BOUND, density_of, effective_size, problem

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
        start = clock()
        draws = hopsy.sample(chain, hopsy.RandomNumberGenerator(1), count, thinning, n_procs=1)[1][0]
        return (clock() - start) / effective_size(draws) * EFFECTIVE

    best = min(walks, key=lambda walk: run(*walk, 2000))
    return run(*best, 10_000)


def our_seconds(normals, offsets):
    """The same for our chains, once they are set up."""
    posed = tf.Problem(normals, offsets, noise=tf.Rounded(step=1e6), constraints=(normals, offsets))
    walk = density_of(posed).sampler(np.random.default_rng(0))
    draws = walk.draw(100_000)
    effective = sum(effective_size(draws.points[draws.chain == chain]) for chain in range(walk.chains))
    return seconds(lambda: walk.draw(100_000)) / effective * EFFECTIVE


class Job:
    """One problem. What the peers take on it is measured once, and only if it is asked for."""

    def __init__(self, kind, n, m):
        self.X, self.y = problem(n, m, kind)
        self.label = f"{kind}, {n} × {m:,}"
        self.found = self.estimate()

    def estimate(self):
        return tf.estimate(self.X, self.y, noise=NOISE)

    @cached_property
    def body(self):
        return rounded_body(self.X, self.y)

    @cached_property
    def highs_seconds(self):
        worst = self.found.worst_case

        def box():
            theirs = highs_box(self.X, self.y)
            assert np.abs(np.r_[worst.lower, -worst.upper] - theirs).max() <= 1e-4 * worst.radius

        return seconds(box, long=1.0)  # it has nothing to warm up

    @cached_property
    def walk_seconds(self):
        return hopsy_seconds(*self.body)

    def whole(self):
        floor = Measured(lambda: self.highs_seconds + self.walk_seconds)
        note = f"radius {self.found.radius / self.found.certificate.radius_floor - 1:.1%} above its floor"
        return Case(f"Whole job, {self.label}", self.estimate, "peer floor", floor, note)

    def guaranteed(self):
        def box():
            return tf.Problem(self.X, self.y, noise=NOISE).worst_case()

        return Case(f"Guaranteed box, {self.label}", box, "highspy", Measured(lambda: self.highs_seconds))

    def draws(self):
        ours = Measured(lambda: our_seconds(*self.body))
        return Case(f"{EFFECTIVE:,} effective draws, {self.label}", ours, "hopsy", Measured(lambda: self.walk_seconds))


def cases():
    for n, m in SIZES:
        job = Job("Gaussian", n, m)
        yield from (job.whole(), job.guaranteed(), job.draws())
    for kind in KINDS:
        job = Job(kind, *SIZES[1])
        yield from (job.whole(), job.guaranteed())

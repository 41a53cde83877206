"""A fitted formula as one expression of its inputs, for other languages to compute."""

import operator
from fractions import Fraction
from functools import reduce

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.graph import Node, number
from tightfit.regression.design import Block, Design


def fitted_graph(design: Design, params: Floats, fitted: Scope) -> Node:
    """X @ params. It holds over the range of the `fitted` rows."""
    terms = []
    start = 0
    for block in design.blocks:
        # Within a block, the columns of the first factor change fastest.
        widths = [len(design.bases[factor].labels(reduced)) for factor, reduced in reversed(block)]
        count = int(np.prod(widths))
        if count:
            terms.append(_of_block(design, block, params[start : start + count].reshape(widths), fitted))
        start += count
    return reduce(operator.add, terms)


def _of_block(design: Design, block: Block, weights: Floats, fitted: Scope) -> Node:
    if not block:
        return number(Fraction(float(weights)))
    factor, reduced = block[-1]
    basis = design.bases[factor]
    if len(block) == 1:
        return basis.combination(weights, reduced, fitted)
    products = [
        basis.combination(column, reduced, fitted) * _of_block(design, block[:-1], own, fitted)
        for column, own in zip(np.eye(len(weights)), weights, strict=True)
    ]
    return reduce(operator.add, products)

"""Which factors of each term must drop a column, so that no column of X is a sum of others.

The columns of a factor that names groups add up to a constant. Its span is therefore that constant together with its
reduced columns, and a term's span falls into one part for each choice of the two. A term keeps the parts that no
earlier term has, and joins them again where it can. This is patsy's rule, which formulaic shares; see
https://patsy.readthedocs.io/en/latest/formulas.html.
"""

from collections.abc import Container, Iterable
from itertools import product

from tightfit.regression.factors import Factor
from tightfit.regression.terms import Term

#: Factors to multiply, each with whether it is reduced.
Block = tuple[tuple[Factor, bool], ...]


def blocks_of(terms: Iterable[Term], spanning: Container[Factor]) -> list[Block]:
    """The blocks of columns of X, in order. The factors in `spanning` are those whose columns add up to a constant."""
    blocks: list[Block] = []
    spanned: set[frozenset[tuple[Factor, bool]]] = set()
    for term in terms:
        choices = [[((factor, True),), ()] if factor in spanning else [((factor, False),)] for factor in term]
        parts = [sum(chosen, ()) for chosen in product(*choices)]
        fresh = [part for part in parts if frozenset(part) not in spanned]
        spanned.update(map(frozenset, fresh))
        blocks += _joined(fresh)
    return blocks


def _joined(parts: list[Block]) -> list[Block]:
    """A part, and the same times a reduced factor, are together that part times the whole factor."""
    joined: list[Block] = []
    for part in sorted(parts, key=len):
        for other in joined:
            extra = set(part) - set(other)
            if len(part) == len(other) + 1 and len(extra) == 1 and next(iter(extra))[1]:
                whole = tuple((factor, reduced and (factor, reduced) not in extra) for factor, reduced in part)
                joined = _joined([*(kept for kept in joined if kept != other), whole])
                break
        else:
            joined.append(part)
    return joined

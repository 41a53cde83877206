"""Plain words for what a user wrote in Python. A certificate has code only in its technical details."""

import re
from dataclasses import dataclass
from typing import Self

from tightfit.results.budget.lines import plain_name
from tightfit.results.model import Model
from tightfit.results.table_model import TableModel

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
#: A call of a class, such as Learned(), or a keyword, such as noise=.
_CODE = re.compile(r"\b[A-Z][a-z]\w+\(|\w=")


def plain_term(term: str) -> str:
    """A term of a formula as it is written on paper: t² for I(t**2)."""
    bare = term[2:-1] if term.startswith("I(") and term.endswith(")") and ":" not in term else term
    powers = re.sub(r"\s*\*\*\s*(\d+)(?![\d.])", lambda power: power[1].translate(_SUPERSCRIPTS), bare)
    grouped = re.sub(r"\bC\(([^(),]+)\)", r"\1", powers).replace("[T.", "[")
    options_dropped = re.sub(r", \w+=(?:True|False)", "", grouped)
    return re.sub(r"\s*\*\s*", " × ", options_dropped.replace("**", "^")).replace("`", "")


def has_code(sentence: str) -> bool:
    """Whether it is advice on what to type, which is for the laboratory and not for its customer."""
    return bool(_CODE.search(sentence))


@dataclass(frozen=True)
class Wording:
    """The plain words for the terms and the sources of error of one fit, by how they were written."""

    words: dict[str, str]

    @classmethod
    def of(cls, model: Model) -> Self:
        """Those of a fit to a table. A dynamic system's names are plain already."""
        if not isinstance(model, TableModel):
            return cls({})
        words = {name: plain_term(name) for name in (*model.problem.names, model.response)}
        for source in model.problem.posterior.sources:
            words |= dict.fromkeys([source.name, source.error.name, repr(source.noise)], plain_name(source))
        return cls({written: plain for written, plain in words.items() if re.search(r"[(*`]|\[T\.", written)})

    def __call__(self, text: str) -> str:
        for written in sorted(self.words, key=len, reverse=True):
            text = text.replace(written, self.words[written])
        return text

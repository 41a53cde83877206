"""The one language of formula terms, conditions and nonlinear models. Nothing here runs as Python.

`syntax` reads the text, `reader` turns it into a `graph` of the operations in `operations`, and an `Expression` holds
the result. A `Program` gives values, derivatives and intervals of expressions on doubles. `evaluation` works on a
table's columns in their own types, with a bound on the rounding error.
"""

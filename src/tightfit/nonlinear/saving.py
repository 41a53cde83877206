"""A nonlinear fit from a saved file."""

from tightfit._utils import checks
from tightfit._utils.fields import Fields
from tightfit.expressions.curve import Curve
from tightfit.expressions.expression import Expression
from tightfit.noise import noise_from_plain
from tightfit.nonlinear.api import checked_prior, curve_model
from tightfit.nonlinear.data import Columns
from tightfit.nonlinear.result import CurveFit
from tightfit.results.storage.tables import table_from_plain


def restored(content: Fields) -> CurveFit:
    """The fit that `save` wrote."""
    fields = content.part("model")
    text = fields.text("expression")
    names = tuple(fields.texts("parameters"))
    form = Curve(Expression.parse(text, "The model"), names)
    y = checks.finite(fields.array("y", None), "y")
    model = curve_model(
        text,
        form,
        names,
        checked_prior(fields["bounds"], names),
        Columns(form.inputs, None if fields["response"] is None else fields.text("response")),
        table_from_plain(fields.part("data"), len(y)),
        y,
        noise_from_plain(fields["noise"]),
        fields.whole("outliers"),
        fields.number("budget"),
    )
    return CurveFit.restored(model, content)

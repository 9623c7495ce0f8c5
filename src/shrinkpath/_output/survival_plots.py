"""Pictures of predicted survival."""

from collections.abc import Sequence
from typing import Any

from shrinkpath._output.plots import add_legend, get_axes, shortened
from shrinkpath._types import FloatArray

_NAMED_CURVES = 10  # as many as there are colours


def survival_curves(
    curves: Sequence[tuple[FloatArray, FloatArray]], labels: Sequence[str], ax: Any
) -> Any:
    """A step function for each pair of times and probabilities. A few are named; more are grey."""
    ax = get_axes(ax)
    are_named = len(curves) <= _NAMED_CURVES
    style = {} if are_named else {"color": "0.4", "linewidth": 0.6, "alpha": 0.5}
    lines = [ax.step(times, survival, where="post", **style)[0] for times, survival in curves]
    ax.set(xlabel="time", ylabel="predicted survival", ylim=(0, 1.02))
    ax.set_xlim(left=0)
    if are_named:
        add_legend(ax, lines, list(map(shortened, labels)), fontsize="small")
    return ax

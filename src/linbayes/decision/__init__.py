"""From probabilities to actions: loss tables, expected loss, caps and a change of class prior."""

from linbayes.decision.class_prior import shift_prior
from linbayes.decision.risk import decide, expected_loss

__all__ = ["decide", "expected_loss", "shift_prior"]

"""The methods that turn an estimator's predictions into actions."""

from typing import Any

from linbayes import decision
from linbayes.core.typing import Array, Data
from linbayes.decision.class_prior import probabilities_in_use
from linbayes.decision.losses import QuantityLoss
from linbayes.decision.risk import Capacity


class ClassDecisions:
    """For an estimator with `predict_proba`, `classes_` and `class_prior_`."""

    def decide(self: Any, X: Data, loss: Any, capacity: Capacity = None, class_prior: Any = None) -> Array:
        """The action with the least expected loss in each row.

        `loss` gives each action's loss by class, or one loss for all classes, and `capacity={action: share}`
        caps one action: see `lb.decide`. `class_prior` gives the classes' shares among rows like these,
        where they differ from those in training.
        """
        p = probabilities_in_use(self, X, class_prior)
        return decision.decide(p, loss, capacity, classes=self.classes_)

    def expected_loss(self: Any, X: Data, loss: Any, class_prior: Any = None) -> Array:
        """The expected loss of every action: a row a case, and a column an action in the order of `loss`."""
        return decision.expected_loss(probabilities_in_use(self, X, class_prior), loss, classes=self.classes_)


class QuantityDecisions:
    """For an estimator with `predict` and `predict_quantile`."""

    def decide(self, X: Data, loss: Any = "squared") -> Array:
        """The quantity with the least expected loss in each row.

        `loss` is "squared" (the mean), "absolute" (the median), or `{"under": a, "over": b}`: the cost of
        each unit too few and too many (the a / (a + b) quantile).
        """
        return QuantityLoss.of(loss).best_action(self, X)

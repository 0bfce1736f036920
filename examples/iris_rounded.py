"""Naive Bayes on iris, with the measurements rounded to whole centimetres and treated as categories."""

import warnings

import numpy as np
from sklearn.datasets import load_iris
from sklearn.model_selection import ShuffleSplit, cross_val_score

import linbayes as lb

X, y = load_iris(return_X_y=True)
model = lb.NaiveBayes(features="categorical", smoothing=1)
splits = ShuffleSplit(500, test_size=0.2, random_state=0)

with warnings.catch_warnings(action="ignore", category=lb.LinbayesWarning):  # a rare level may miss training
    accuracy = cross_val_score(model, X.round(), y, cv=splits)

print(f"Accuracy over 500 splits of 80:20: mean {accuracy.mean():.1%}, median {np.median(accuracy):.1%}\n")
print(model.fit(X.round(), y).summary())

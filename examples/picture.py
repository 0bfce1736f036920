"""The README's picture: decisions with their uncertainty, and the effects behind them."""

from pathlib import Path

import matplotlib.pyplot as plt

import linbayes as lb

penguins = lb.read_table(Path(__file__).with_name("penguins.csv")).drop_nulls("sex")
two = penguins.select("sex", "body_mass_g", "bill_depth_mm")
loss = {"record female": [0, 10], "record male": [10, 0], "blood test": 1}
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
lb.plot.decision_regions(lb.BayesianLogisticRegression().fit(two, "sex"), two, "sex", loss=loss, ax=left)
lb.plot.coefficients(lb.BayesianLogisticRegression().fit(penguins, "sex"), most=8, ax=right)
figure.savefig("decisions.png", dpi=80)

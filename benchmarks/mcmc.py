"""The default posterior on Pima (200 × 7) beside bambi with nutpie. Needs both, and LINBAYES_REFERENCE_DATA."""

import logging
import os
from pathlib import Path

import bambi
import pandas as pd
from harness import header, race

import linbayes as lb

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    table = pd.read_csv(Path(os.environ["LINBAYES_REFERENCE_DATA"], "nuts/pima.csv"))
    formula = "y ~ " + " + ".join(table.columns.drop("y"))

    def sample():
        bambi.Model(formula, table, family="bernoulli").fit(inference_method="nutpie", progressbar=False)

    header()
    race("default posterior, 200 × 7", lambda: lb.BayesianLogisticRegression().fit(table, "y"), "bambi", sample, 200)

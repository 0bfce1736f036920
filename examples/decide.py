"""Record each penguin's sex from its measurements, or pay for a blood test, of which there are few."""

import linbayes as lb

penguins = lb.read_table("examples/penguins.csv")
model = lb.BayesianLogisticRegression().fit(penguins.drop_nulls("sex"), "sex")
loss = {"record female": {"female": 0, "male": 10}, "record male": {"female": 10, "male": 0}, "blood test": 1}
print(penguins.with_columns(decision=model.decide(penguins, loss, capacity={"blood test": 0.1})))

"""A contextual bandit by Thompson sampling: one model an arm, and play the best of one draw from each."""

import numpy as np

import linbayes as lb

random = np.random.default_rng(0)
tastes = np.array([[1.5, 0.0], [-1.5, 0.0], [0.0, 1.5]])  # unknown to the player
arms = [lb.BayesianLogisticRegression(prior=lb.Normal(2), inference="laplace") for _ in tastes]
regrets = []
for turn in range(600):
    context = random.normal(size=(1, 2))
    draws = [arm.sample_scores(context, 1, random).item() for arm in arms] if turn >= len(arms) else None
    choice = turn if draws is None else np.argmax(draws)  # each arm is played once before any is judged
    chances = 1 / (1 + np.exp(-tastes @ context[0]))
    arms[choice].partial_fit(context, [random.random() < chances[choice]], classes=[False, True])
    regrets.append(chances.max() - chances[choice])

early, late = np.mean(regrets[:100]), np.mean(regrets[-100:])
print(f"Regret a turn: {early:.3f} in the first hundred, {late:.3f} in the last")

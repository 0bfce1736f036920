"""The compiled recursions.

Each takes `line`, the previous regressor followed by the new input. Sample n's regressor is the `taps`
values from `line[(n + 1) * stride]`: the stride is 1 for a delay line and `taps` for rows. Regressors
therefore run from oldest to newest, and the weights are held in that order too.

Numba's cache does not follow imports: after editing a file that another imports, delete `__pycache__` here.
"""

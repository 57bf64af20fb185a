"""A plain Python loop for the three dynamic structures. Imports nothing of the product."""

import numpy as np

import reference


def simulate(model, u, y, horizon=None, forward=None):
    forward = forward or (lambda row: reference.forward(model.net, row))
    start = max([*model.input_lags, *model.output_lags, *model.residual_lags])
    predicted = np.array(y, float)
    for t in range(start, len(y)):
        if (horizon is None and t == start) or (horizon and (t - start) % horizon == 0):
            known = np.array(y, float)  # the model's own past, as far as it remembers it
        row = [value for lag in model.input_lags for value in u[t - lag]]
        row += [value for lag in model.output_lags for value in (known if model.structure == "noe" else y)[t - lag]]
        row += [value for lag in model.residual_lags for value in known[t - lag] - y[t - lag]]
        predicted[t] = known[t] = forward(np.array([row]))[0]
    return predicted

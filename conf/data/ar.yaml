# Predict the series x[t] = coefficients[0]·x[t-1] + coefficients[1]·x[t-2] + … + noise from its past.
name: ar
standardize: false
size: 500                  # examples, in time order
noise: 0.5                 # standard deviation of the innovation
coefficients: [1.2, -0.6]
lags: 2                    # the inputs are x[t-1] … x[t-lags]

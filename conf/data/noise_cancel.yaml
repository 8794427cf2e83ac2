# primary[t] = sin(2πt/period) + filtered noise. Predict it from the unfiltered noise: the error is the sine.
name: noise_cancel
standardize: false
size: 1000                      # examples, t = 0, 1, …
noise: 1.0                      # standard deviation of the reference noise
coefficients: [1.2, -0.8, 0.5]  # the filter from the reference to the primary
period: 50.0                    # the sine's period, in examples
lags: 4                         # the inputs are reference[t] … reference[t-lags+1]

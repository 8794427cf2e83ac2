# Regression of y = coefficients·x + noise on Gaussian inputs whose sample moments are made exact.
name: linear
standardize: false
size: 200
noise: 0.1               # root mean square of the residual at the optimum
eigenvalues: [0.5, 2.0]  # of R = mean(x xᵀ), one for each input; a bias adds the eigenvalue 1
coefficients: null       # the optimal weights, one for each input; null is all ones

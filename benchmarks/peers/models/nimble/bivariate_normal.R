# Normal(mean, cov / precision_factor) in scalar arithmetic, since dmnorm is several times slower.
dbivariate_normal <- nimbleFunction(run = function(
    x = double(1), mean = double(1), sd = double(1), rho = double(0),
    precision_factor = double(0), log = integer(0, default = 0)) {
  returnType(double(0))
  z1 <- (x[1] - mean[1]) / sd[1]
  z2 <- (x[2] - mean[2]) / sd[2]
  residual_var <- 1 - rho^2
  return(-log(sd[1] * sd[2] * sqrt(residual_var) / precision_factor) -
         0.5 * precision_factor * (z1^2 + (z2 - rho * z1)^2 / residual_var))
})
rbivariate_normal <- nimbleFunction(run = function(
    n = integer(0), mean = double(1), sd = double(1), rho = double(0),
    precision_factor = double(0)) {
  returnType(double(1))
  z1 <- rnorm(1)
  return(mean + sd * c(z1, rho * z1 + sqrt(1 - rho^2) * rnorm(1)) / sqrt(precision_factor))
})

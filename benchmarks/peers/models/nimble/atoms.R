  {{ format_prior("alpha") }}
  z[1:n] ~ dCRP(alpha, size = n)
  for (k in 1:K) {
    atom[k] ~ dnorm(mu0, sd = tau)
  }

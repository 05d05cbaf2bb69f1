{% if is_clustered %}
{% include "nimble/bivariate_normal.R" %}

dsubject <- nimbleFunction(run = function(x = double(0), u2 = double(0), r11 = double(0),
                                          r12 = double(0), r22 = double(0), theta = double(1),
                                          sigma = double(0), log = integer(0, default = 0)) {
  returnType(double(0))
  sum_squares <- (x - r11 * theta[1] - r12 * theta[2])^2 + (u2 - r22 * theta[2])^2
  return(-2 * log(sigma) - 0.5 * sum_squares / sigma^2)
})
{% else %}
# The effects are integrated out: u_i ~ Normal(r_i mu0, r_i cov r_i' + sigma^2 I).
dsubjects <- nimbleFunction(run = function(x = double(1), u2 = double(1), r11 = double(1),
                                           r12 = double(1), r22 = double(1), mu0 = double(1),
                                           tau = double(1), rho = double(0), sigma = double(0),
                                           log = integer(0, default = 0)) {
  returnType(double(0))
  cov12 <- rho * tau[1] * tau[2]
  total <- 0
  for (i in 1:length(x)) {
    e1 <- x[i] - r11[i] * mu0[1] - r12[i] * mu0[2]
    e2 <- u2[i] - r22[i] * mu0[2]
    v1 <- (r11[i] * tau[1])^2 + (r12[i] * tau[2])^2 + 2 * r11[i] * r12[i] * cov12 + sigma^2
    v2 <- (r22[i] * tau[2])^2 + sigma^2
    v12 <- r22[i] * (r11[i] * cov12 + r12[i] * tau[2]^2)
    det_v <- v1 * v2 - v12^2
    total <- total + log(det_v) + (v2 * e1^2 - 2 * v12 * e1 * e2 + v1 * e2^2) / det_v
  }
  return(-0.5 * total)
})
{% endif %}

code <- nimbleCode({
{% for j in (0, 1) %}
  {{ format_prior("mu0[%d]" % (j + 1), "mu0", j) }}
  {{ format_prior("tau[%d]" % (j + 1), "tau", j) }}
{% endfor %}
  rho ~ dunif(-1, 1)  # LKJ(1) in two dimensions
  {{ format_prior("sigma") }}
  rss ~ dgamma(residual_df / 2, scale = 2 * sigma^2)
{% if is_clustered %}
  {{ format_prior("alpha") }}
  z[1:n] ~ dCRP(alpha, size = n)
  for (k in 1:K) {
    atom[k, 1:2] ~ dbivariate_normal(mu0[1:2], tau[1:2], rho, 1)
  }
  for (i in 1:n) {
    u1[i] ~ dsubject(u2[i], r11[i], r12[i], r22[i], atom[z[i], 1:2], sigma)
  }
{% else %}
  u1[1:n] ~ dsubjects(u2[1:n], r11[1:n], r12[1:n], r22[1:n], mu0[1:2], tau[1:2], rho, sigma)
{% endif %}
})

configure_samplers <- function(conf) {
{% if is_clustered %}
  conf$replaceSamplers("atom", sampler_longitudinal_atoms)
  use_corrected_crp_sampler(conf)
{% else %}
  conf$removeSamplers()
  conf$addSampler(c("mu0", "tau", "rho", "sigma"), "RW_block", adaptInterval = 100, scale = 0.1)
{% endif %}
}

{% set error_sd = "sigma" if "sigma" in priors else "se[i]" %}
# The density of the log of a gamma variable. A precision with a vague prior mixes far better on
# the log scale.
dlog_gamma <- nimbleFunction(run = function(x = double(0), shape = double(0), rate = double(0),
                                            log = integer(0, default = 0)) {
  returnType(double(0))
  return(shape * x - rate * exp(x))
})
{% if not is_clustered %}
# The effects are integrated out, and the likelihood is one vectorised node.
dlocation <- nimbleFunction(run = function(x = double(1), mean = double(0), sd = double(0),
                                           se = double(1), log = integer(0, default = 0)) {
  returnType(double(0))
  variance <- sd^2 + se^2
  return(-0.5 * sum(log(variance) + (x - mean)^2 / variance))
})
dlocation_common_variance <- nimbleFunction(run = function(
    x = double(1), mean = double(0), variance = double(0), log = integer(0, default = 0)) {
  returnType(double(0))
  return(-0.5 * (length(x) * log(variance) + sum((x - mean)^2) / variance))
})
{% endif %}

code <- nimbleCode({
  {{ format_prior("mu0") }}
  {{ format_prior("tau") }}
{% if "sigma" in priors %}
  {{ format_prior("sigma") }}
{% endif %}
{% if is_clustered %}
{% include "nimble/atoms.R" %}

  for (i in 1:n) {
    y[i] ~ dnorm(atom[z[i]], sd = {{ error_sd }})
  }
{% elif "sigma" in priors %}
  y[1:n] ~ dlocation_common_variance(mu0, tau^2 + sigma^2)
{% else %}
  y[1:n] ~ dlocation(mu0, tau, se[1:n])
{% endif %}
})

configure_samplers <- function(conf) {
{% if is_clustered %}
  conf$replaceSamplers("atom", sampler_location_atoms)
{% else %}
  top_nodes <- conf$model$getNodeNames(topOnly = TRUE, stochOnly = TRUE)
  conf$removeSamplers()
  if (length(conf$model$y) > 100) {  # the posterior is approximately normal
    conf$addSampler(top_nodes, "RW_block", adaptInterval = 100, scale = 0.1)
  } else {
    for (node in top_nodes) conf$addSampler(node, "slice")
  }
{% endif %}
}

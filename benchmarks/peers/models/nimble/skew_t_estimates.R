# The effects are integrated out, which leaves a skew-normal estimate given its precision weight.
dskew_estimate <- nimbleFunction(run = function(
    x = double(0), xi = double(0), omega = double(0), skew = double(0), weight = double(0),
    se = double(0), log = integer(0, default = 0)) {
  returnType(double(0))
  prior_variance <- omega * omega / weight
  variance <- prior_variance + se * se
  slope <- skew * sqrt(prior_variance / (variance * (variance - skew * skew * prior_variance)))
  deviation <- x - xi
  return(pnorm(slope * deviation, 0, 1, log.p = TRUE) -
         0.5 * (log(variance) + deviation * deviation / variance))
})

code <- nimbleCode({
{% for name in ("mu0", "tau", "df", "skew") %}
  {{ format_prior(name) }}
{% endfor %}
{% include "skew_t.bug" %}

  for (i in 1:n) {
    y[i] ~ dskew_estimate(xi, omega, skew, weight[i], se[i])
  }
})

configure_samplers <- function(conf) {
  for (node in c("mu0", "tau")) conf$replaceSamplers(node, "slice")
}

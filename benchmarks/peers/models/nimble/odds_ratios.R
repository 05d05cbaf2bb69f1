# The log-likelihood of both arms in one node, without the binomial coefficients.
dtrial <- nimbleFunction(run = function(x = double(0), events_c = double(0), n_t = double(0),
                                        n_c = double(0), nu = double(0), theta = double(0),
                                        log = integer(0, default = 0)) {
  returnType(double(0))
  treated <- nu + theta / 2
  control <- nu - theta / 2
  return(x * treated - n_t * log(1 + exp(treated)) +
         events_c * control - n_c * log(1 + exp(control)))
})

code <- nimbleCode({
  {{ format_prior("mu0") }}
  {{ format_prior("tau") }}
  {{ format_prior("nu0") }}
  {{ format_prior("tau_nu") }}
{% if is_clustered %}
{% include "nimble/atoms.R" %}

{% elif "skew" in priors %}
  {{ format_prior("df") }}
  {{ format_prior("skew") }}
{% include "skew_t.bug" %}

{% endif %}
  for (i in 1:n) {
    nu[i] ~ dnorm(nu0, sd = tau_nu)
{% if is_clustered %}
    events_t[i] ~ dtrial(events_c[i], size1[i], size2[i], nu[i], atom[z[i]])
{% else %}
{% if "skew" not in priors %}
    theta[i] ~ dnorm(mu0, sd = tau)
{% endif %}
    events_t[i] ~ dtrial(events_c[i], size1[i], size2[i], nu[i], theta[i])
{% endif %}
  }
})

configure_samplers <- function(conf) {
{% if is_clustered %}
  conf$replaceSamplers("atom", sampler_binary_atoms)
  use_corrected_crp_sampler(conf)
{% else %}
  # Interweave centred and non-centred updates of the hyperparameters. NIMBLE's update of a scale
  # is not reversible if the effects' mean depends on that scale, as a skew-t's does.
  conf$replaceSamplers("tau", "slice")
  conf$addSampler("mu0", "noncentered", sampler = "RW", param = "location")
{% if "skew" not in priors %}
  conf$addSampler("tau", "noncentered", sampler = "RW", param = "scale")
{% endif %}
{% endif %}
}

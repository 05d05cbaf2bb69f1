{% if is_bivariate and is_clustered %}
{% include "nimble/bivariate_normal.R" %}

{% endif %}
code <- nimbleCode({
{% include "model.bug" %}

})

configure_samplers <- function(conf) {
{% if term_count > 1 %}
  conf$replaceSamplers("beta", "AF_slice")
{% endif %}
{% if is_clustered %}
  # The base measure's parameters keep NIMBLE's default slice sampler, because any other would
  # condition on the unoccupied atoms.
  use_corrected_crp_sampler(conf)
{% else %}
  conf$replaceSamplers("tau", "slice", scalarComponents = TRUE, expandTarget = TRUE)
{% endif %}
{% if not (is_clustered or is_bivariate or is_marginalized) %}
  # Interweave centred and non-centred updates of the hyperparameters.
  conf$addSampler("mu0", "noncentered", sampler = "RW", param = "location")
{% if "skew" not in priors %}{# see odds_ratios.R #}
  conf$addSampler("tau", "noncentered", sampler = "RW", param = "scale")
{% endif %}
{% endif %}
}

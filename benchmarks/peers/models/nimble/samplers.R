# Samplers that update all atoms in one pass over the units. NIMBLE's built-in samplers evaluate
# every unit for every atom, which takes about half of each iteration, and minutes of set-up for
# 2,000 units.

sampler_location_atoms <- nimbleFunction(
  contains = sampler_BASE,
  setup = function(model, mvSaved, target, control) {
    calc_nodes <- model$getDependencies(target)
    sd_name <- if ("sigma" %in% model$getVarNames()) "sigma" else "se"
    sd_nodes <- rep_len(model$expandNodeNames(sd_name), length(model$y))
    K <- length(model$atom)
  },
  run = function() {
    precision <- numeric(K, 1 / model$tau[1]^2)
    weighted_sum <- precision * model$mu0[1]
    se <- values(model, sd_nodes)
    for (i in seq_along(se)) {
      k <- model$z[i]
      precision[k] <- precision[k] + 1 / se[i]^2
      weighted_sum[k] <- weighted_sum[k] + model$y[i] / se[i]^2
    }
    model$atom <<- rnorm(K, weighted_sum / precision, 1 / sqrt(precision))
    model$calculate(calc_nodes)
    copy(model, mvSaved, calc_nodes, row = 1, logProb = TRUE)
  },
  methods = list(reset = function() {})
)

# Random-walk Metropolis, with each proposal scaled by the Fisher information of the atom's trials.
sampler_binary_atoms <- nimbleFunction(
  contains = sampler_BASE,
  setup = function(model, mvSaved, target, control) {
    calc_nodes <- model$getDependencies(target)
    trial_nodes <- model$expandNodeNames("events_t")
    logit_variance <- function(events, size) 1 / (events + 0.5) + 1 / (size - events + 0.5)
    information <- 1 / (logit_variance(model$events_t, model$size1) +
                        logit_variance(model$events_c, model$size2))
    K <- length(model$atom)
  },
  run = function() {
    precision <- numeric(K, 1 / model$tau[1]^2)
    for (i in seq_along(trial_nodes)) {
      k <- model$z[i]
      precision[k] <- precision[k] + information[i]
    }
    current <- model$atom
    proposed <- rnorm(K, current, 2.4 / sqrt(precision))
    model$atom <<- proposed
    log_ratio <- ((current - model$mu0[1])^2 - (proposed - model$mu0[1])^2) /
      (2 * model$tau[1]^2)
    for (i in seq_along(trial_nodes)) {
      k <- model$z[i]
      log_ratio[k] <- log_ratio[k] + model$calculateDiff(trial_nodes[i])
    }
    for (j in 1:K) {
      if (!decide(log_ratio[j])) model$atom[j] <<- current[j]
    }
    model$calculate(calc_nodes)
    copy(model, mvSaved, calc_nodes, row = 1, logProb = TRUE)
  },
  methods = list(reset = function() {})
)

# Conjugate update in canonical form: an atom's precision matrix is [p11 p12; p12 p22], and
# (h1, h2) is that matrix times its mean.
sampler_longitudinal_atoms <- nimbleFunction(
  contains = sampler_BASE,
  setup = function(model, mvSaved, target, control) {
    calc_nodes <- model$getDependencies(target)
    K <- nrow(model$atom)
    n <- length(model$z)
  },
  run = function() {
    residual_var <- 1 - model$rho[1]^2
    p11 <- numeric(K, 1 / (residual_var * model$tau[1]^2))
    p22 <- numeric(K, 1 / (residual_var * model$tau[2]^2))
    p12 <- numeric(K, -model$rho[1] / (residual_var * model$tau[1] * model$tau[2]))
    h1 <- p11 * model$mu0[1] + p12 * model$mu0[2]
    h2 <- p12 * model$mu0[1] + p22 * model$mu0[2]
    error_precision <- 1 / model$sigma[1]^2
    for (i in 1:n) {
      k <- model$z[i]
      p11[k] <- p11[k] + error_precision * model$r11[i]^2
      p12[k] <- p12[k] + error_precision * model$r11[i] * model$r12[i]
      p22[k] <- p22[k] + error_precision * (model$r12[i]^2 + model$r22[i]^2)
      h1[k] <- h1[k] + error_precision * model$r11[i] * model$u1[i]
      h2[k] <- h2[k] + error_precision * (model$r12[i] * model$u1[i] + model$r22[i] * model$u2[i])
    }
    for (j in 1:K) {
      slope_precision <- p22[j] - p12[j]^2 / p11[j]
      slope <- rnorm(1, (h2[j] - p12[j] * h1[j] / p11[j]) / slope_precision,
                     1 / sqrt(slope_precision))
      model$atom[j, 1] <<- rnorm(1, (h1[j] - p12[j] * slope) / p11[j], 1 / sqrt(p11[j]))
      model$atom[j, 2] <<- slope
    }
    model$calculate(calc_nodes)
    copy(model, mvSaved, calc_nodes, row = 1, logProb = TRUE)
  },
  methods = list(reset = function() {})
)

# NIMBLE 1.4's non-conjugate CRP sampler redraws the atom of a singleton cluster from the base
# measure. Neal's algorithm 8 must keep that atom, or the posterior is wrong. This is NIMBLE's
# sampler with that redraw removed.
sampler_corrected_CRP <- local({
  original <- environment(sampler_CRP)
  redraw_pattern <- "(<<- xi\\[i\\]\\s+if \\(sampler == \"CRP_nonconjugate\"\\) \\{)[^<]+<- TRUE"
  run <- original$run
  body(run) <- str2lang(sub(redraw_pattern, "\\1", paste(deparse(body(run)), collapse = "\n")))
  nimbleFunction(contains = sampler_BASE, setup = original$setup, run = run,
                 methods = original$methods)
}, envir = new.env(parent = asNamespace("nimble")))

use_corrected_crp_sampler <- function(conf) {
  label_sampler <- conf$getSamplers("z")[[1]]
  label_sampler$samplerFunction <- sampler_corrected_CRP
}

# Usage: Rscript nimble.R JOB_FILE
# Compiles the models listed in JOB_FILE, then runs each of its tasks. The models are compiled in
# one call, so that the samplers they share are compiled once.

suppressMessages(library(nimble))
nimbleOptions(verbose = FALSE, MCMCprogressBar = FALSE, precleanCompilation = FALSE)
# Defines template_directory, models, tasks, warmup_fraction, default_warmup_iterations and
# max_iterations.
source(commandArgs(trailingOnly = TRUE)[1])
source(file.path(template_directory, "samplers.R"))
if (length(models) > 1) Sys.setenv(R_MAKEVARS_USER = file.path(template_directory, "Makevars"))

# User and system time of this process and of its children.
get_cpu_seconds <- function() sum(proc.time()[c(1, 2, 4, 5)])

time_expression <- function(expr) {
  start <- get_cpu_seconds()
  force(expr)
  get_cpu_seconds() - start
}

# A model file defines `code` and `configure_samplers`. Its distributions are exported to the global
# environment, where files that define the same distribution share the first definition.
load_model_file <- function(file) {
  model_env <- new.env()
  source(file, local = model_env)
  for (name in setdiff(ls(model_env), c("code", "configure_samplers", ls(globalenv())))) {
    assign(name, model_env[[name]], globalenv())
  }
  model_env
}

build_model_and_mcmc <- function(spec) {
  model_env <- load_model_file(spec$file)
  model <- nimbleModel(model_env$code, spec$constants, spec$data, spec$inits, check = FALSE,
                       userEnv = globalenv())
  conf <- configureMCMC(model, monitors = spec$monitors, print = FALSE)
  model_env$configure_samplers(conf)
  list(model = model, mcmc = buildMCMC(conf))
}

# Adapts in doubling batches for about `seconds`, and returns the time per iteration.
run_warmup <- function(mcmc, seconds) {
  iteration_count <- 0
  elapsed <- 0
  while (elapsed < seconds / 1.5) {
    batch_size <- max(1, iteration_count)
    elapsed <- elapsed + time_expression(
      mcmc$run(batch_size, reset = iteration_count == 0, resetMV = iteration_count > 0)
    )
    iteration_count <- iteration_count + batch_size
  }
  elapsed / iteration_count
}

# Writes the draws and their labels, and returns the CPU time of sampling.
run_task <- function(task, model, mcmc) {
  set.seed(task$seed)
  for (name in names(task$values)) model[[name]] <- task$values[[name]]
  model$calculate()
  iterations <- task$iterations
  if (iterations > 0) {
    mcmc$run(default_warmup_iterations)
  } else {
    iteration_seconds <- run_warmup(mcmc, warmup_fraction * task$seconds)
    iterations <- min(max_iterations, ceiling(task$seconds / iteration_seconds))
  }
  seconds <- time_expression(mcmc$run(iterations, reset = FALSE, resetMV = TRUE))
  draws <- as.matrix(mcmc$mvSamples)
  writeLines(colnames(draws), paste0(task$output_prefix, ".labels"))
  writeBin(c(draws), paste0(task$output_prefix, ".draws"))
  seconds
}

uncompiled <- lapply(models, build_model_and_mcmc)
compiled <- compileNimble(c(lapply(uncompiled, `[[`, "model"), lapply(uncompiled, `[[`, "mcmc")))
setup_seconds <- get_cpu_seconds() / length(tasks)
for (task in tasks) {
  task_start <- get_cpu_seconds()
  index <- task$model_index
  seconds <- run_task(task, compiled[[index]], compiled[[length(models) + index]])
  total_seconds <- setup_seconds + get_cpu_seconds() - task_start
  writeBin(c(seconds, total_seconds), paste0(task$output_prefix, ".seconds"))
}

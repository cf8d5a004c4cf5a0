# bridgesampling, normal and Warp-III, answering as protocol.py describes.
# Usage: Rscript bridge.R TASK.json [DRAWS.bin]
# JAGS makes the draws, unless a file is named. Then each line of input announces new draws in it.
suppressMessages({ library(bridgesampling); library(coda); library(jsonlite) })
script <- sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(gsub("~+~", " ", script, fixed = TRUE)), "models.R"))
arguments <- commandArgs(TRUE)
task <- fromJSON(arguments[1])
model <- models[[task$model]]

cpu <- function() sum(proc.time()[1:2])

bridge <- function(draws, sampling_cpu) {
  columns <- varnames(draws)
  lower <- setNames(ifelse(sub("\\[.*", "", columns) %in% model$positive, 0, -Inf), columns)
  upper <- setNames(rep(Inf, length(columns)), columns)
  methods <- c(normal = "normal", "Warp-III" = "warp3")
  for (variant in names(methods)) {
    started <- cpu()
    result <- bridge_sampler(draws, log_posterior = model$density, data = task$data, lb = lower,
                             ub = upper, method = methods[[variant]], silent = TRUE)
    answer <- list(log_z = result$logml, cpu = sampling_cpu + cpu() - started, variant = variant)
    if (!is.finite(answer$log_z)) stop("bridge sampling gave no finite log Z")
    # The package states no error for Warp-III.
    if (variant == "normal") answer$se <- error_measures(result)$cv
    cat(toJSON(answer, auto_unbox = TRUE, digits = NA), "\n")
    flush(stdout())
  }
}

bridge_jags <- function() {
  rjags::load.module("glm", quiet = TRUE)
  for (seed in seq_len(task$seeds)) {
    set.seed(seed)
    inits <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = seed)
    code <- textConnection(paste("model {", model$code, "}"))
    chain <- rjags::jags.model(code, task$data, inits, n.adapt = 0, quiet = TRUE)
    started <- cpu()
    rjags::adapt(chain, 500, end.adaptation = TRUE, progress.bar = "none")
    update(chain, 500, progress.bar = "none")
    monitor <- sort(c(model$real, model$positive))
    draws <- rjags::coda.samples(chain, monitor, 20000, progress.bar = "none")
    sampling_cpu <- cpu() - started
    bridge(draws, sampling_cpu)
  }
}

bridge_file <- function(path) {
  set.seed(1)
  input <- file("stdin", "r")
  while (length(line <- readLines(input, 1))) {
    run <- fromJSON(line)
    columns <- sprintf("%s[%d]", run$columns, seq_along(run$columns))
    values <- readBin(path, "double", file.size(path) / 8)
    draws <- matrix(values, ncol = length(columns), byrow = TRUE, dimnames = list(NULL, columns))
    bridge(mcmc.list(mcmc(draws)), run$cpu)
  }
}

if (length(arguments) > 1) bridge_file(arguments[2]) else bridge_jags()

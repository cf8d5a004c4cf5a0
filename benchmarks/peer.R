# JAGS and bridgesampling on one problem. Usage: Rscript peer.R MODEL DATA.json REPEATS
# Prints JSON: log Z and CPU seconds for each repeat and method. Compiling is not timed.
suppressMessages({ library(rjags); library(bridgesampling); library(jsonlite) })
load.module("glm", quiet = TRUE)
arguments <- commandArgs(TRUE)
data <- fromJSON(arguments[2])

top <- "mu ~ dnorm(0, 1 / 25)
  tau ~ dt(0, 1 / 25, 1) T(0, )
  for (i in 1:length(y)) { y[i] ~ dnorm(theta[group[i] + 1], 1 / noise[i]^2) }"
log_top <- function(mu, tau, theta, d) {
  dnorm(mu, 0, 5, log = TRUE) + log(2) + dcauchy(tau, 0, 5, log = TRUE) +
    sum(dnorm(d$y, theta[d$group + 1], d$noise, log = TRUE))
}
# JAGS returns columns sorted by name, so positions stand for the parameters.
model <- list(
  logistic = list(
    code = "for (j in 1:5) { beta[j] ~ dnorm(0, 1 / 100) }
      for (i in 1:length(y)) { y[i] ~ dbern(ilogit(inprod(x[i, ], beta))) }",
    monitor = "beta",
    density = function(p, data) {
      sum(dnorm(p, 0, 10, log = TRUE)) +
        sum(plogis((2 * data$y - 1) * (data$x %*% p), log.p = TRUE))
    }
  ),
  centred = list(
    code = paste(top, "\n for (j in 1:groups) { theta[j] ~ dnorm(mu, 1 / tau^2) }"),
    monitor = c("mu", "tau", "theta"),
    density = function(p, data) {
      log_top(p[1], p[2], p[-(1:2)], data) + sum(dnorm(p[-(1:2)], p[1], p[2], log = TRUE))
    }
  ),
  noncentred = list(
    code = paste(top, "\n for (j in 1:groups) { z[j] ~ dnorm(0, 1); theta[j] <- mu + tau * z[j] }"),
    monitor = c("mu", "tau", "z"),
    density = function(p, data) {
      log_top(p[1], p[2], p[1] + p[2] * p[-(1:2)], data) + sum(dnorm(p[-(1:2)], log = TRUE))
    }
  )
)[[arguments[1]]]

cpu <- function() sum(proc.time()[1:2])
rows <- list()
for (seed in seq_len(as.integer(arguments[3]))) {
  set.seed(seed)
  inits <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = seed)
  text <- textConnection(paste("model {", model$code, "}"))
  chain <- jags.model(text, data, inits, n.adapt = 0, quiet = TRUE)
  started <- cpu()
  adapt(chain, 500, end.adaptation = TRUE, progress.bar = "none")
  update(chain, 500, progress.bar = "none")
  draws <- coda.samples(chain, model$monitor, 20000, progress.bar = "none")
  sampling <- cpu() - started
  names <- varnames(draws)
  lower <- setNames(ifelse(names == "tau", 0, -Inf), names)
  upper <- setNames(rep(Inf, length(names)), names)
  for (method in c("normal", "warp3")) {
    started <- cpu()
    result <- bridge_sampler(draws, log_posterior = model$density, data = data, lb = lower,
                             ub = upper, method = method, silent = TRUE)
    rows[[length(rows) + 1]] <- list(method = method, log_z = result$logml,
                                     cpu = sampling + cpu() - started)
  }
}
cat(toJSON(rows, auto_unbox = TRUE, digits = NA))

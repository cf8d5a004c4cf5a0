# Each NumPyro model, by name, as JAGS code and as a log joint density with all its constants.
# A density takes the parameters in the alphabetical order of their names.

log_half <- function(density, x, scale) log(2) + density(x, 0, scale, log = TRUE)
log_normal <- function(x, mean, scale) sum(dnorm(x, mean, scale, log = TRUE))

hierarchy_code <- "mu ~ dnorm(0, 1 / 25)
  tau ~ dt(0, 1 / 25, 1) T(0, )
  for (i in 1:length(y)) { y[i] ~ dnorm(theta[group[i] + 1], 1 / noise[i]^2) }\n"
log_hierarchy <- function(mu, tau, theta, data) {
  log_normal(mu, 0, 5) + log_half(dcauchy, tau, 5) +
    log_normal(data$y, theta[data$group + 1], data$noise)
}

models <- list(
  poisson = list(
    code = "intercept ~ dnorm(0, 1 / 4)
      slope ~ dnorm(0, 1 / 4)
      for (i in 1:length(y)) { y[i] ~ dpois(exp(intercept + slope * x[i])) }",
    real = c("intercept", "slope"),
    density = function(p, data) {
      log_normal(p, 0, 2) + sum(dpois(data$y, exp(p[1] + p[2] * data$x), log = TRUE))
    }
  ),
  logistic = list(
    code = "for (j in 1:length(x[1, ])) { beta[j] ~ dnorm(0, 1 / 100) }
      for (i in 1:length(y)) { y[i] ~ dbern(ilogit(inprod(x[i, ], beta))) }",
    real = "beta",
    density = function(p, data) {
      log_normal(p, 0, 10) + sum(plogis((2 * data$y - 1) * (data$x %*% p), log.p = TRUE))
    }
  ),
  noncentred = list(
    code = paste(
      hierarchy_code, "for (j in 1:groups) { z[j] ~ dnorm(0, 1); theta[j] <- mu + tau * z[j] }"
    ),
    real = c("mu", "z"),
    positive = "tau",
    density = function(p, data) {
      z <- p[-(1:2)]
      log_hierarchy(p[1], p[2], p[1] + p[2] * z, data) + log_normal(z, 0, 1)
    }
  ),
  centred = list(
    code = paste(hierarchy_code, "for (j in 1:groups) { theta[j] ~ dnorm(mu, 1 / tau^2) }"),
    real = c("mu", "theta"),
    positive = "tau",
    density = function(p, data) {
      theta <- p[-(1:2)]
      log_hierarchy(p[1], p[2], theta, data) + log_normal(theta, p[1], p[2])
    }
  ),
  linear = list(
    code = "for (j in 1:length(x[1, ])) { beta[j] ~ dnorm(0, 1) }
      sigma ~ dnorm(0, 1 / 4) T(0, )
      for (i in 1:length(y)) { y[i] ~ dnorm(inprod(x[i, ], beta), 1 / sigma^2) }",
    real = "beta",
    positive = "sigma",
    density = function(p, data) {
      beta <- p[-length(p)]
      sigma <- p[length(p)]
      log_normal(beta, 0, 1) + log_half(dnorm, sigma, 2) +
        log_normal(data$y, data$x %*% beta, sigma)
    }
  ),
  logit_normal = list(
    code = "mu ~ dnorm(0, 1 / 1.5^2)
      tau ~ dnorm(0, 1) T(0, )
      for (j in 1:length(y)) {
        theta[j] ~ dnorm(mu, 1 / tau^2)
        y[j] ~ dbin(ilogit(theta[j]), trials[j])
      }",
    real = c("mu", "theta"),
    positive = "tau",
    density = function(p, data) {
      theta <- p[-(1:2)]
      log_normal(p[1], 0, 1.5) + log_half(dnorm, p[2], 1) + log_normal(theta, p[1], p[2]) +
        sum(dbinom(data$y, data$trials, plogis(theta), log = TRUE))
    }
  ),
  random_walk = list(
    code = "step ~ dnorm(0, 1) T(0, )
      noise ~ dnorm(0, 1) T(0, )
      level[1] ~ dnorm(0, 1 / step^2)
      for (t in 2:length(y)) { level[t] ~ dnorm(level[t - 1], 1 / step^2) }
      for (t in 1:length(y)) { y[t] ~ dnorm(level[t], 1 / noise^2) }",
    real = "level",
    positive = c("noise", "step"),
    density = function(p, data) {
      n <- length(data$y)
      level <- p[1:n]
      sum(log_half(dnorm, p[n + 1:2], 1)) + log_normal(level, c(0, level[-n]), p[n + 2]) +
        log_normal(data$y, level, p[n + 1])
    }
  ),
  poisson_gamma = list(
    code = "alpha ~ dexp(0.1)
      beta ~ dexp(0.1)
      for (j in 1:length(y)) {
        rate[j] ~ dgamma(alpha, beta)
        y[j] ~ dpois(rate[j] * exposure[j])
      }",
    positive = c("alpha", "beta", "rate"),
    density = function(p, data) {
      rate <- p[-(1:2)]
      sum(dexp(p[1:2], 0.1, log = TRUE)) + sum(dgamma(rate, p[1], p[2], log = TRUE)) +
        sum(dpois(data$y, rate * data$exposure, log = TRUE))
    }
  )
)

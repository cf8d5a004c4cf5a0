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
  ),
  # The rest are cases of the outside suite. JAGS samples each in the form that suits it, and
  # reports the parameters of the NumPyro model.
  sleepstudy = list(
    code = "a ~ dnorm(250, 1 / 2500)
      b ~ dnorm(0, 1 / 100)
      sigma ~ dnorm(0, 1 / 2500) T(0, )
      sd_subject[1] ~ dnorm(0, 1 / 2500) T(0, )
      sd_subject[2] ~ dnorm(0, 1 / 100) T(0, )
      half ~ dbeta(2, 2)
      rho <- 2 * half - 1
      root_subject <- logit(half) / 2
      rest <- sd_subject[2] * sqrt(1 - rho^2)
      for (j in 1:18) {
        u[j] ~ dnorm(0, 1 / sd_subject[1]^2)
        v[j] ~ dnorm(0, 1 / rest^2)
        z_subject[2 * j - 1] <- u[j] / sd_subject[1]
        z_subject[2 * j] <- v[j] / rest
        slope[j] <- b + rho * sd_subject[2] * u[j] / sd_subject[1] + v[j]
      }
      for (i in 1:length(y)) {
        y[i] ~ dnorm(a + u[subject[i] + 1] + slope[subject[i] + 1] * days[i], 1 / sigma^2)
      }",
    real = c("a", "b", "root_subject", "z_subject"),
    positive = c("sd_subject", "sigma"),
    density = function(p, data) {
      rho <- tanh(p[3])
      z <- matrix(p[-(1:6)], 2)
      level <- p[1] + p[4] * z[1, ]
      slope <- p[2] + p[5] * (rho * z[1, ] + sqrt(1 - rho^2) * z[2, ])
      who <- data$subject + 1
      log_normal(p[1:2], c(250, 0), c(50, 10)) + log(0.75) + 2 * log1p(-rho^2) +
        sum(log_half(dnorm, p[4:6], c(50, 10, 50))) + log_normal(z, 0, 1) +
        log_normal(data$y, level[who] + slope[who] * data$days, p[6])
    }
  ),
  radon = list(
    code = "mu_a ~ dnorm(0, 1 / 100)
      mu_b ~ dnorm(0, 1 / 100)
      sd_a ~ dnorm(0, 1) T(0, )
      sd_b ~ dnorm(0, 1) T(0, )
      sigma ~ dnorm(0, 1) T(0, )
      for (j in 1:85) { a[j] ~ dnorm(mu_a, 1 / sd_a^2); b[j] ~ dnorm(mu_b, 1 / sd_b^2) }
      for (i in 1:length(y)) {
        y[i] ~ dnorm(a[county[i] + 1] + b[county[i] + 1] * floor[i], 1 / sigma^2)
      }",
    real = c("a", "b", "mu_a", "mu_b"),
    positive = c("sd_a", "sd_b", "sigma"),
    density = function(p, data) {
      p <- unname(p)
      log_normal(p[171:172], 0, 10) + sum(log_half(dnorm, p[173:175], 1)) +
        log_normal(p[1:85], p[171], p[173]) + log_normal(p[86:170], p[172], p[174]) +
        log_normal(data$y, p[data$county + 1] + p[data$county + 86] * data$floor, p[175])
    }
  ),
  aggression = list(
    code = "a ~ dnorm(0, 1 / 2.25)
      b ~ dnorm(0, 4)
      g ~ dnorm(0, 4)
      sd_s ~ dnorm(0, 1) T(0, )
      sd_i ~ dnorm(0, 1) T(0, )
      for (j in 1:316) { who[j] ~ dnorm(0, 1 / sd_s^2); u[j] <- who[j] / sd_s }
      for (j in 1:24) { what[j] ~ dnorm(0, 1 / sd_i^2); w[j] <- what[j] / sd_i }
      for (i in 1:length(y)) {
        y[i] ~ dbern(ilogit(a + b * do[i] + g * male[i] + who[subject[i] + 1] + what[item[i] + 1]))
      }",
    real = c("a", "b", "g", "u", "w"),
    positive = c("sd_i", "sd_s"),
    density = function(p, data) {
      p <- unname(p)
      logits <- p[1] + p[2] * data$do + p[3] * data$male +
        p[5] * p[data$subject + 6] + p[4] * p[data$item + 322]
      log_normal(p[1:3], 0, c(1.5, 0.5, 0.5)) + sum(log_half(dnorm, p[4:5], 1)) +
        log_normal(p[-(1:5)], 0, 1) + sum(plogis((2 * data$y - 1) * logits, log.p = TRUE))
    }
  ),
  walk = list(
    code = "step ~ dexp(50)
      nu ~ dexp(0.1)
      s[1] ~ dnorm(0, 1 / step^2)
      for (i in 2:length(y)) { s[i] ~ dnorm(s[i - 1], 1 / step^2) }
      for (i in 1:length(y)) { y[i] ~ dt(0, exp(-2 * s[i]), nu) }",
    real = "s",
    positive = c("nu", "step"),
    density = function(p, data) {
      s <- p[-c(1, length(p))]
      step <- p[length(p)]
      dexp(p[1], 0.1, log = TRUE) + dexp(step, 50, log = TRUE) + log_normal(diff(c(0, s)), 0, step) +
        sum(dt(data$y * exp(-s), p[1], log = TRUE) - s)
    }
  ),
  horseshoe = list(
    code = "tau ~ dt(0, 1, 1) T(0, )
      sigma ~ dnorm(0, 1) T(0, )
      for (j in 1:length(x[1, ])) {
        lam[j] ~ dt(0, 1, 1) T(0, )
        z[j] ~ dnorm(0, 1)
        beta[j] <- tau * lam[j] * z[j]
      }
      for (i in 1:length(y)) { y[i] ~ dnorm(inprod(x[i, ], beta), 1 / sigma^2) }",
    real = "z",
    positive = c("lam", "sigma", "tau"),
    density = function(p, data) {
      k <- ncol(data$x)
      z <- p[-(1:(k + 2))]
      sum(log_half(dcauchy, p[c(1:k, k + 2)], 1)) + log_half(dnorm, p[k + 1], 1) +
        log_normal(z, 0, 1) + log_normal(data$y, data$x %*% (p[k + 2] * p[1:k] * z), p[k + 1])
    }
  )
)

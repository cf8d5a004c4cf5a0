# JAGS on 17 heads in 30, with tuned pseudo-priors. Usage: Rscript index_peer.R REPEATS
# Prints JSON: p(m = 1 | D) and CPU seconds for each repeat. Compiling and tuning are not timed.
suppressMessages({ library(rjags); library(jsonlite) })

# Row k is model k's parameter, and column m holds its prior when m = k and else its pseudo-prior.
mode <- rbind(c(0.1, 0.4), c(0.7, 0.9))
excess <- rbind(c(20, 50), c(50, 20)) - 2
data <- list(heads = 17, flips = 30, a = mode * excess + 1, b = (1 - mode) * excess + 1,
             even = c(0.5, 0.5))
code <- "model {
  m ~ dcat(even)
  for (k in 1:2) { theta[k] ~ dbeta(a[k, m], b[k, m]) }
  heads ~ dbin(theta[m], flips)
}"

cpu <- function() sum(proc.time()[1:2])
rows <- lapply(seq_len(as.integer(commandArgs(TRUE)[1])), function(seed) {
  inits <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = seed)
  chain <- jags.model(textConnection(code), data, inits, n.adapt = 0, quiet = TRUE)
  started <- cpu()
  adapt(chain, 500, end.adaptation = TRUE, progress.bar = "none")
  m <- jags.samples(chain, "m", 100000, type = "mean", progress.bar = "none")$m
  list(probability = 2 - m[1], cpu = cpu() - started)
})
cat(toJSON(rows, auto_unbox = TRUE, digits = NA))

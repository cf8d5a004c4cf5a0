# Usage: Rscript bayesfactor_design.R RUNS. Prints the CPU seconds and the number of Bayes factors
# of so many sequential t tests, each with a look at every size from 20 to 200 a group.
suppressMessages(library(BayesFactor))
runs <- as.integer(commandArgs(trailingOnly = TRUE)[1])
looks <- 20:200
set.seed(0)
used <- system.time(for (run in seq_len(runs)) {
  first <- rnorm(max(looks), mean = 0.5)
  second <- rnorm(max(looks))
  for (n in looks) {
    a <- head(first, n)
    b <- head(second, n)
    suppressMessages(ttest.tstat((mean(a) - mean(b)) / sqrt((var(a) + var(b)) / n), n, n))
  }
})
cat(used[["user.self"]] + used[["sys.self"]], runs * length(looks), "\n")

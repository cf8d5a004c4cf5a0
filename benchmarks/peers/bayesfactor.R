# Usage: Rscript bayesfactor.R JOB FILE. Prints CPU seconds, and the largest error that it states.
suppressMessages(library(BayesFactor))
options(BFprogress = FALSE)
given <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(given[2], stringsAsFactors = TRUE)
with_slopes <- function(fixed) {
  lmBF(reformulate(c(fixed, "id", "id:A", "id:B"), "y"), rows, whichRandom = "id")
}
set.seed(0)
used <- system.time(found <- switch(given[1],
  subsets = regressionBF(y ~ ., rows),
  factorial = anovaBF(y ~ A * B * C * D, rows),
  slopes = Reduce(c, lapply(list(NULL, "A", "B", c("A", "B"), "A * B"), with_slopes))
))
cat(used[["user.self"]] + used[["sys.self"]], max(extractBF(found)$error), "\n")

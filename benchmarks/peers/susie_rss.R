# susie_rss() with its defaults. Each row of x and y is a variant. A request is a column of z-scores in y, the study's
# size, and the first and the number of some columns of x: correlations if the last number is 1, and else a panel's
# samples, whose correlations are part of the time. Columns count from 0.
source("protocol.R")
data <- load_data("susieR")

invisible(susie_rss(c(6, rep(0, 19)), diag(20), n = 1000))

serve(function(column, n, first, count, correlated) {
  given <- t(data$x[, first + seq_len(count)])
  # One product through BLAS, which is many times quicker than cor().
  correlations <- function() if (correlated) given else crossprod(scale(given)) / (count - 1)
  spent <- timed(fit <- suppressWarnings(suppressMessages(
    tryCatch(susie_rss(data$y[, column + 1], correlations(), n = n), error = function(refusal) NULL)
  )))
  sets <- lapply(fit$sets$cs, function(members) members - 1)
  names(sets) <- sprintf("set%d", seq_along(sets))
  c(spent, list(pip = fit$pip), sets)
})

# BGLR's BayesC. A request is a number of iterations and a seed; the first tenth is warm-up.
source("protocol.R")
data <- load_data("BGLR")
y <- data$y[, 1]
p <- ncol(data$x)

# So many prior counts hold the inclusion probability at probIn.
prior <- list(model = "BayesC", probIn = 10 / p, counts = 1e9)

# The sampler on X'X is the faster one, where that matrix fits in memory.
if (p <= 10000) {
  xx <- crossprod(data$x)
  xy <- as.vector(crossprod(data$x, y))
  sampler <- function(...) BLRCross(y, XX = xx, Xy = xy, priors = list(prior), idPriors = rep(1L, p), ...)
} else {
  sampler <- function(...) BGLR(y, ETA = list(c(prior, list(X = data$x))), ...)
}

serve(function(iterations, seed) {
  set.seed(seed)
  spent <- timed(fit <- suppressMessages(sampler(
    nIter = iterations, burnIn = iterations %/% 10, thin = 1, saveAt = file.path(tempdir(), ""), verbose = FALSE
  )))
  c(spent, list(pip = fit$ETA[[1]]$d))
})

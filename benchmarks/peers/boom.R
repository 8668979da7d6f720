# lm.spike() with its adaptive sampler. A request is a number of iterations and a seed; the first tenth is warm-up.
source("protocol.R")
data <- load_data("BoomSpikeSlab")
x <- data$x
y <- data$y[, 1]
p <- ncol(x)

# The data are centred, so there is no intercept.
prior <- SpikeSlabPrior(x, y, prior.inclusion.probabilities = rep(10 / p, p))

serve(function(iterations, seed) {
  spent <- timed(fit <- lm.spike(y ~ 0 + x, niter = iterations, prior = prior, ping = 0, seed = seed))
  c(spent, list(pip = colMeans(fit$beta[-seq_len(iterations %/% 10), ] != 0)))
})

# susie() with its defaults. A request is a response's column, then any rows to hold out, all counted from 0.
source("protocol.R")
data <- load_data("susieR")

# A first small fit loads what susie() needs.
invisible(susie(data$x[, 1:50], data$y[, 1]))

serve(function(column, ...) {
  held <- c(...) + 1
  x <- if (length(held)) data$x[-held, ] else data$x
  y <- if (length(held)) data$y[-held, column + 1] else data$y[, column + 1]
  spent <- timed(fit <- susie(x, y))
  sets <- lapply(fit$sets$cs, function(members) members - 1)
  names(sets) <- sprintf("set%d", seq_along(sets))
  predicted <- if (length(held)) list(predicted = as.vector(predict(fit, data$x[held, , drop = FALSE])))
  c(spent, list(pip = fit$pip), sets, predicted)
})

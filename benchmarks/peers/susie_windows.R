# susie() with its defaults, on a window of x. A request is a response's column, then the window's first and last
# columns, all counted from 0.
source("protocol.R")
data <- load_data("susieR")

# A first small fit loads what susie() needs.
invisible(susie(data$x[, 1:50], data$y[, 1]))

serve(function(column, first, last) {
  x <- data$x[, (first:last) + 1, drop = FALSE]
  spent <- timed(fit <- susie(x, data$y[, column + 1]))
  sets <- lapply(fit$sets$cs, function(members) members - 1 + first)
  names(sets) <- sprintf("set%d", seq_along(sets))
  c(spent, sets)
})

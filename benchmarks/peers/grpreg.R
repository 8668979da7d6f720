# cv.grpreg() with its defaults: the group lasso at the penalty of least ten-fold error. A request is whether the
# response is binary, each column's group, and then the rows to hold out, counted from 0.
source("protocol.R")
data <- load_data("grpreg")

serve(function(binary, ...) {
  columns <- seq_len(ncol(data$x))
  held <- c(...)[-columns] + 1
  family <- if (binary) "binomial" else "gaussian"
  fit <- cv.grpreg(data$x[-held, ], data$y[-held, 1], group = c(...)[columns] + 1, family = family, seed = 1)
  list(predicted = as.vector(predict(fit, data$x[held, , drop = FALSE], type = "response")))
})

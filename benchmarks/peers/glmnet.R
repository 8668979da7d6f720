# cv.glmnet() with its defaults, at lambda.min. A request is a family's number, then any rows to hold out, from 0.
# A Cox response is two columns: the time and the event.
source("protocol.R")
data <- load_data("glmnet")

families <- list("binomial", "poisson", "cox", "gaussian", "multinomial")
invisible(glmnet(data$x[, 1:5], data$x[, 1]))

serve(function(number, ...) {
  held <- c(...) + 1
  kept <- setdiff(seq_len(nrow(data$x)), held)
  family <- families[[number + 1]]
  # glmnet refuses a time of zero, and only the order of the times matters.
  y <- if (family == "cox") survival::Surv(data$y[kept, 1] + 1, data$y[kept, 2]) else data$y[kept, 1]
  x <- if (length(held)) data$x[kept, ] else data$x
  set.seed(1)
  spent <- timed(fit <- suppressWarnings(cv.glmnet(x, y, family = family)))
  predicted <- if (length(held)) list(link = as.vector(predict(fit, data$x[held, , drop = FALSE], s = "lambda.min")))
  # A predictor counts once, in however many classes it is used.
  size <- length(unique(unlist(predict(fit, type = "nonzero", s = "lambda.min"))))
  c(spent, list(size = size), predicted)
})

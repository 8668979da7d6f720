# gam() with select = TRUE, and a smooth of each number that has ten values. A request is whether the response is
# binary, whether each column holds the codes of a factor, and then the rows to hold out, counted from 0.
source("protocol.R")
data <- load_data("mgcv")

serve(function(binary, ...) {
  columns <- seq_len(ncol(data$x))
  held <- c(...)[-columns] + 1
  table <- as.data.frame(data$x)
  for (j in which(c(...)[columns] == 1)) table[[j]] <- factor(table[[j]])
  curved <- sapply(table[-held, ], function(column) is.numeric(column) && length(unique(column)) >= 10)
  formula <- reformulate(ifelse(curved, sprintf("s(%s)", names(table)), names(table)), "y")
  table$y <- data$y[, 1]
  family <- if (binary) binomial() else gaussian()
  by <- function(method) gam(formula, family, table[-held, ], method = method, select = TRUE, drop.unused.levels = FALSE)
  spent <- tryCatch(timed(fit <- by("GCV.Cp")), error = function(failure) NULL)
  if (is.null(spent)) spent <- timed(fit <- by("REML"))
  c(spent, list(predicted = as.vector(predict(fit, table[held, ], type = "response"))))
})

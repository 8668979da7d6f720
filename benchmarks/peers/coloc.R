# coloc.susie() on two fits of susie_rss(), all with their defaults. Each row of x and y is a variant. Each column
# of y has a trait's z-scores, and x has their correlations side by side. A request is the number of a pair of traits,
# from 0, and their studies' sizes.
source("protocol.R")
data <- load_data("coloc")

serve(function(pair, first, second) {
  p <- nrow(data$y)
  names <- sprintf("v%d", seq_len(p) - 1)
  fits <- Map(function(k, n) {
    r <- data$x[, (k - 1) * p + seq_len(p)]
    dimnames(r) <- list(names, names)
    fit <- suppressWarnings(suppressMessages(
      tryCatch(susieR::susie_rss(data$y[, k], r, n = n), error = function(refusal) NULL)
    ))
    if (length(fit$sets$cs)) annotate_susie(fit, names, r)
  }, 2 * pair + 1:2, c(first, second))
  if (any(sapply(fits, is.null))) return(list())
  found <- coloc.susie(fits[[1]], fits[[2]])$summary
  list(lead_a = match(found$hit1, names) - 1, lead_b = match(found$hit2, names) - 1, H4 = found$PP.H4.abf)
})

# The R side of the protocol in __init__.py.

# Skip R's scan for NaN before each matrix product (see ?options). It takes a third off susie's time.
options(matprod = "blas")

load_data <- function(package) {
  arguments <- commandArgs(trailingOnly = TRUE)
  if (length(arguments) == 1) {
    cat(format(packageVersion(package)), "on R", format(getRversion()), "with", basename(sessionInfo()$BLAS))
    quit()
  }
  suppressMessages(library(package, character.only = TRUE))
  lapply(c(x = "x", y = "y"), function(name) {
    path <- file.path(arguments[1], name)
    values <- readBin(path, "double", file.size(path) / 8)
    dim(values) <- c(as.integer(arguments[2]), length(values) / as.integer(arguments[2]))
    values
  })
}

timed <- function(expression) {
  spent <- system.time(expression)
  list(wall = spent[["elapsed"]], cpu = spent[["user.self"]] + spent[["sys.self"]])
}

serve <- function(respond) {
  requests <- file("stdin", "r")
  repeat {
    cat("\n@end\n")
    flush(stdout())
    line <- readLines(requests, 1)
    if (length(line) == 0) break
    answer <- do.call(respond, as.list(scan(text = line, quiet = TRUE)))
    for (name in names(answer)) cat(paste0("\n@", name), format(answer[[name]], digits = 15))
  }
}

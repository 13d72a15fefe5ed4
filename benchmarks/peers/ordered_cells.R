# The log Bayes factor for ascending cells, by multinomineq's stepwise count under a uniform prior.
# Reads JSON {counts, draws}; prints the seconds, the log Bayes factor and its error.

given <- jsonlite::fromJSON(file("stdin"))
library(multinomineq)
set.seed(1)

# The last cell is 1 minus the others, so `gaps %*% p < 0` becomes `A %*% p[-cells] < b`.
cells <- length(given$counts)
gaps <- -diff(diag(cells))
time <- system.time(result <- bf_multinom(
  given$counts, cells,
  A = gaps[, -cells] - gaps[, cells], b = -gaps[, cells],
  M = given$draws, steps = seq_len(cells - 1), log = TRUE, progress = FALSE
))

cat(jsonlite::toJSON(auto_unbox = TRUE, digits = NA, list(
  seconds = time[["elapsed"]], log_bf = result["bf_0u", "bf"], error = result["bf_0u", "se"]
)), "\n")

# The log Bayes factor for ascending cells, by multinomineq's stepwise count under a uniform prior.
# A case has `counts` and `draws`.

library(multinomineq)

serve(function(case) {
  # The last cell is 1 minus the others, so `gaps %*% p < 0` becomes `A %*% p[-cells] < b`.
  cells <- length(case$counts)
  gaps <- -diff(diag(cells))
  result <- bf_multinom(
    case$counts, cells,
    A = gaps[, -cells] - gaps[, cells], b = -gaps[, cells],
    M = case$draws, steps = seq_len(cells - 1), log = TRUE, progress = FALSE
  )
  list(log_bf = result["bf_0u", "bf"], error = result["bf_0u", "se"])
})

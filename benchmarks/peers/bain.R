# bain's Bayes factors. Reads a JSON list of {estimates, covariance, n, joint, fraction, hypotheses},
# where `covariance` is a list of matrices, one for each group; prints the seconds and results of each.

cases <- jsonlite::fromJSON(file("stdin"), simplifyVector = FALSE)
suppressMessages(library(bain))
set.seed(1)

run <- function(case) {
  estimates <- unlist(case$estimates)
  groups <- length(case$covariance)
  sigma <- lapply(case$covariance, function(rows) matrix(unlist(rows), length(rows)))
  started <- Sys.time()
  result <- bain(
    estimates, case$hypotheses,
    fraction = case$fraction, n = unlist(case$n), Sigma = if (groups > 1) sigma else sigma[[1]],
    group_parameters = if (groups > 1) (length(estimates) - case$joint) / groups else 0,
    joint_parameters = case$joint
  )
  seconds <- as.numeric(Sys.time() - started, units = "secs")
  list(seconds = jsonlite::unbox(seconds), bf = result$fit$BF.u[seq_along(result$hypotheses)])
}

# R compiles a function on its first calls, so those that are quick are timed again.
warm <- function(case) {
  first <- run(case)
  if (first$seconds < 0.2) run(case) else first
}
results <- lapply(cases, function(case) {
  tryCatch(warm(case), error = function(e) list(error = jsonlite::unbox(conditionMessage(e))))
})
cat("\n", jsonlite::toJSON(results, digits = NA), "\n")

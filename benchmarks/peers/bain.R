# bain's log Bayes factors. A case has `hypotheses`, and either {data, formula, n} or
# {estimates, covariance, n, joint, fraction}, where `covariance` has a matrix for each group.

suppressMessages(library(bain))

from_estimates <- function(case) {
  estimates <- unlist(case$estimates)
  groups <- dim(case$covariance)[1]
  sigma <- lapply(seq_len(groups), function(g) as.matrix(case$covariance[g, , ]))
  bain(
    estimates, case$hypotheses,
    fraction = case$fraction, n = case$n, Sigma = if (groups > 1) sigma else sigma[[1]],
    group_parameters = if (groups > 1) (length(estimates) - case$joint) / groups else 0,
    joint_parameters = case$joint
  )
}

from_data <- function(case) {
  fit <- fit_model(case)
  estimates <- estimates_of(fit)
  bain(
    estimates, case$hypotheses,
    n = case$n, Sigma = as.matrix(vcov(fit)),
    group_parameters = 0, joint_parameters = length(estimates)
  )
}

serve(function(case) {
  result <- if (is.null(case$data)) from_estimates(case) else from_data(case)
  log(result$fit$BF.u[seq_along(result$hypotheses)])
})

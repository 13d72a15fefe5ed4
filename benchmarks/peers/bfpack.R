# BFpack's log Bayes factors. A case has `hypotheses`, `complement`, `n`, and either
# {model, data, formula} or {estimates, covariance}, whose prior has n times that covariance.

suppressMessages(library(BFpack))

serve(function(case) {
  weigh <- function(x, ...) BF(x, case$hypotheses, complement = case$complement, log = TRUE, ...)
  result <- if (is.null(case$data)) {
    weigh(unlist(case$estimates), Sigma = case$covariance, n = case$n)
  } else if (case$model == "Multilevel") { # given the fit itself, BFpack tests only the ICC
    fit <- fit_model(case)
    weigh(estimates_of(fit), Sigma = unname(as.matrix(vcov(fit))), n = case$n)
  } else {
    weigh(fit_model(case))
  }
  unname(result$BFtu_confirmatory[result$hypotheses != "complement"])
})

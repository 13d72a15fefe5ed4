# JAGS, with its glm module, on the rats of Klugkist et al. (2005) under their Prior 1.
# A case has the columns y, t, rat and treat, the last two numbered from 1, and `draws`.
#
# `seconds` covers warm-up and sampling, but not compiling the model. `effective_draws` is for the
# share of draws with descending slopes, which `fit` estimates.

suppressMessages({
  library(rjags)
  load.module("glm")
})

# JAGS takes only a proper Wishart, so this has 2 degrees of freedom where the paper has 1.
description <- "model {
  for (i in 1:length(y)) {
    y[i] ~ dnorm(intercept + u[rat[i], 1] + (slope[treat[i]] + u[rat[i], 2]) * t[i], precision)
  }
  for (j in 1:max(rat)) { u[j, 1:2] ~ dmnorm(zeros, random_precision) }
  intercept ~ dnorm(68.6, 1 / 0.3)
  for (k in 1:3) { slope[k] ~ dnorm(7.2, 1 / 0.7) }
  precision ~ dgamma(1 / 2, 1.5 / 2)
  random_precision ~ dwish(random_scale, 2)
}"
constants <- list(zeros = c(0, 0), random_scale = matrix(c(3.5, -0.06, -0.06, 0.3), 2))

serve(function(case) {
  model <- jags.model(
    textConnection(description), c(case[c("y", "t", "rat", "treat")], constants),
    inits = list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 1), n.adapt = 0, quiet = TRUE
  )
  time <- system.time({
    adapt(model, 500, end.adaptation = TRUE, progress.bar = "none")
    slopes <- as.matrix(coda.samples(model, "slope", case$draws, progress.bar = "none"))
  })
  ordered <- as.numeric(slopes[, 1] > slopes[, 2] & slopes[, 2] > slopes[, 3])
  list(seconds = time[["elapsed"]], effective_draws = effectiveSize(ordered), fit = mean(ordered))
})

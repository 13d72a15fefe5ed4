# Effective posterior draws a second of JAGS, with its glm module, on the rats of
# Klugkist et al. (2005) under their Prior 1.
#
#   Rscript benchmarks/peers/jags_rats.R rats.csv [draws]
#
# Prints JSON. `seconds` covers warm-up and sampling, but not compiling the model.
# `effective_draws` is for the share of draws with con > low > hig, which `fit` estimates.

suppressMessages({
  library(rjags)
  load.module("glm")
})

arguments <- commandArgs(trailingOnly = TRUE)
if (length(arguments) == 0) stop("Give the path of the rats' CSV file.")
rats <- read.csv(arguments[1])
rats <- rats[!is.na(rats$response), ]
draws <- if (length(arguments) > 1) as.integer(arguments[2]) else 30000L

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

model <- jags.model(
  textConnection(description),
  data = list(
    y = rats$response,
    t = rats$t,
    rat = as.integer(factor(rats$rat)),
    treat = match(rats$treat, c("con", "low", "hig")),
    zeros = c(0, 0),
    random_scale = matrix(c(3.5, -0.06, -0.06, 0.3), 2)
  ),
  inits = list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 1),
  n.adapt = 0,
  quiet = TRUE
)

time <- system.time({
  invisible(adapt(model, 500, end.adaptation = TRUE, progress.bar = "none"))
  slopes <- as.matrix(coda.samples(model, "slope", draws, progress.bar = "none"))
})
ordered <- as.numeric(slopes[, 1] > slopes[, 2] & slopes[, 2] > slopes[, 3])

cat(sprintf(
  '{"seconds": %.3f, "cpu_seconds": %.3f, "draws": %d, "effective_draws": %.0f, "fit": %.4f}\n',
  time[["elapsed"]], time[["user.self"]] + time[["sys.self"]], draws,
  effectiveSize(ordered), mean(ordered)
))

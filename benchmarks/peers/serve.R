# What the scripts here share. `serve(answer)` reads the request of `Bench.run_r` as JSON, times
# `answer(case)` as the harness times Python, and prints each case's seconds and answers as JSON.

serve <- function(answer) {
  request <- jsonlite::fromJSON(file("stdin"), simplifyDataFrame = FALSE)
  set.seed(1)

  repeated <- function(case) {
    seconds <- numeric()
    answers <- list()
    repeat {
      started <- Sys.time()
      answers <- c(answers, list(answer(case)))
      seconds <- c(seconds, as.numeric(Sys.time() - started, units = "secs"))
      if (length(seconds) > request$warm_calls || sum(seconds) > request$warm_seconds) break
    }
    list(seconds = median(if (length(seconds) > 1) seconds[-1] else seconds), answers = answers)
  }
  results <- lapply(request$cases, repeated)
  cat("\n", jsonlite::toJSON(results, auto_unbox = TRUE, digits = NA, na = "string"), "\n")
}

# `lm`, or `lmer` where the formula has a random term. The column g is a factor.
fit_model <- function(case) {
  data <- list2DF(case$data)
  if (!is.null(data$g)) data$g <- factor(data$g)
  fit <- if (grepl("|", case$formula, fixed = TRUE)) lme4::lmer else lm
  fit(as.formula(case$formula), data)
}

estimates_of <- function(fit) {
  estimates <- if (inherits(fit, "lm")) coef(fit) else lme4::fixef(fit)
  setNames(estimates, gsub(":", "", names(estimates)))
}

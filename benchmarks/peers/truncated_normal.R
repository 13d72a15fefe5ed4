# The probabilities that normal vectors are positive, by TruncatedNormal's tilted quasi-Monte Carlo.
# A case has `points`, and `normals`, a list of {mean, covariance}. Answers are logs and errors.

serve(function(case) {
  masses <- lapply(case$normals, function(normal) {
    TruncatedNormal::pmvnorm(normal$mean, normal$covariance, lb = 0, B = case$points, type = "qmc")
  })
  error <- function(mass) max(attr(mass, "relerr"), 0, na.rm = TRUE) # one dimension is exact
  list(logs = I(log(unlist(masses))), errors = I(sapply(masses, error)))
})

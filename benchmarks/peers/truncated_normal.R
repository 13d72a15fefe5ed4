# The probability that a normal vector is positive, by TruncatedNormal's tilted quasi-Monte Carlo.
# Reads a JSON list of {mean, covariance}; prints the seconds for all, and each log and its error.

normals <- jsonlite::fromJSON(file("stdin"), simplifyDataFrame = FALSE)
set.seed(1)

run <- function() {
  started <- Sys.time()
  masses <- lapply(normals, function(normal) {
    TruncatedNormal::pmvnorm(normal$mean, normal$covariance, lb = 0, type = "qmc")
  })
  list(
    seconds = as.numeric(Sys.time() - started, units = "secs"),
    logs = log(unlist(masses)),
    errors = sapply(masses, attr, "relerr")
  )
}

runs <- replicate(5, run(), simplify = FALSE)
field <- function(name) do.call(rbind, lapply(runs, `[[`, name))
cat(jsonlite::toJSON(digits = NA, list(
  seconds = jsonlite::unbox(median(field("seconds"))),
  logs = runs[[1]]$logs,
  errors = sqrt(colMeans(field("errors")^2))
)), "\n")

# The distribution families. All family-specific behaviour is in these records:
# - `loss`: the name of the core's loss function.
# - `dispersion`: the estimated noise parameter: "precision", a count's "size", or "known" for none.
# - `min_variance`: the floor of the inverse precision, in the family's unit.
# - `mean`, `link`: the inverse link and the link function, for a cell with `size` trials. These and
#   `deviance` apply to the latent value of a family that has one: see `gmmm_latent.R`.
# - `deviance`: the unit deviance of `x` at `mean`.
# - `counts`: whether a sample's main effect is a library size.
# - `max_value`, `format_requirement`: for integer families, the largest valid value and the text
#   that states the valid range in errors.
new_family <- function(parent, ...) utils::modifyList(parent, list(...))

# The generalized Kullback-Leibler divergence of `x` from `mean`, with 0 log 0 = 0.
compute_kl_divergence <- function(x, mean) x * log(x / pmax(mean, 1e-12) + (x == 0)) - x + mean

gaussian_family <- list(
  loss = "gaussian",
  dispersion = "precision",
  # Smaller squared errors are rounding error.
  min_variance = function(size) 1e-8,
  mean = function(link, size) link,
  link = function(mean, size) mean,
  deviance = function(x, mean, size) (x - mean)^2,
  counts = FALSE
)

poisson_family <- list(
  loss = "negative_binomial",
  dispersion = "size",
  min_variance = function(size) 1,
  mean = function(link, size) exp(pmin(link, 700)),
  link = function(mean, size) log(mean),
  deviance = function(x, mean, size) 2 * compute_kl_divergence(x, mean),
  counts = TRUE,
  max_value = function(size) 1e15,
  format_requirement = function(size) "counts must be whole numbers from 0 to 1e15"
)

binomial_family <- list(
  loss = "binomial",
  dispersion = "precision",
  min_variance = function(size) 1,
  mean = function(link, size) size / (1 + exp(-link)),
  link = function(mean, size) stats::qlogis(mean / size),
  deviance = function(x, mean, size) {
    2 * (compute_kl_divergence(x, mean) + compute_kl_divergence(size - x, size - mean))
  },
  counts = FALSE,
  max_value = identity,
  format_requirement = function(size) {
    paste0("binomial values must be whole numbers from 0 to `size` (", size, ")")
  }
)

# Returns the expected unit deviance of a binomial, which is near 1 only if both outcomes are
# frequent.
compute_expected_deviance <- function(probability, size) {
  probability <- pmax(pmin(probability, 1 - probability), 1e-3 / size)
  compute_term <- function(x) {
    stats::dbinom(x, size, probability) *
      binomial_family$deviance(pmin(x, size), size * probability, size)
  }
  # For a mean below 15, values above 40 have negligible probability.
  terms <- vapply(0:40, compute_term, probability)
  ifelse(size * probability < 15, rowSums(matrix(terms, length(probability))), 1)
}

bernoulli_family <- new_family(
  binomial_family,
  dispersion = "known",
  format_requirement = function(size) "Bernoulli values must be 0 or 1"
)

family_records <- list(
  gaussian = gaussian_family,
  lognormal = gaussian_family,
  poisson = poisson_family,
  negative_binomial = new_family(poisson_family, deviance = function(x, mean, size) {
    2 * (compute_kl_divergence(x, mean) - compute_kl_divergence(x + size, mean + size))
  }),
  bernoulli = bernoulli_family,
  binomial = binomial_family,
  ordinal = new_family(gaussian_family, loss = "ordinal"),
  # A binomial on the steps of a scale. A long scale may be underdispersed; on a short one, a lower
  # variance would only let components overfit the two extremes.
  scaled_binomial = new_family(
    binomial_family,
    min_variance = function(size) pmin(10 / size, 1),
    max_value = NULL,
    format_requirement = NULL
  ),
  # Stick-breaking: a Bernoulli for each category but the last, conditional on no earlier category.
  categorical = bernoulli_family
)

# Returns `field` from the record of each name in `family`.
get_family_field <- function(family, field) unname(family_fields[[field]][family])

family_fields <- sapply(c("loss", "dispersion", "counts"), simplify = FALSE, function(field) {
  unlist(lapply(family_records, `[[`, field))
})

# Calls the function `field` of each cell's family. Every argument has length 1 or one value per
# cell.
apply_family_function <- function(field, family, ...) {
  if (length(family) == 1) {
    return(family_records[[family]][[field]](...))
  }
  result <- ..1 + NA
  for (name in intersect(names(family_records), family)) {
    cells <- which(family == name)
    arguments <- lapply(list(...), select_level_values, cells)
    result[cells] <- do.call(family_records[[name]][[field]], arguments)
  }
  result
}

# Subsets per-level `values` by `levels`. A scalar applies to all levels, and is returned unchanged.
select_level_values <- function(values, levels) if (length(values) == 1) values else values[levels]

collapse_equal_values <- function(values) if (length(unique(values)) == 1) values[1] else values

# The noise model that the core estimates: see `src/solvers/noise.h`.

# A Gaussian cell is an outlier beyond this many standard deviations, as 1 in 16,000 normal values
# is.
gaussian_outlier_threshold <- 4

# The initial negative binomial size, large enough to be effectively Poisson.
initial_count_size <- 4^10

# The core's loss specification (`CellRule`): one rule, or one per level of the last mode.
new_cell_rules <- function(loss, size = 1, width = 0, constant = "none", bounds = list(NULL)) {
  rules <- list(
    loss = loss, size = as.double(size), width = as.double(width), constant = constant,
    bounds = bounds, is_single_precision = FALSE
  )
  lapply(rules, rep_len, max(lengths(rules)))
}

# `size` is the number of trials, or a negative binomial's size if that is known, or else NA.
get_dispersion_kinds <- function(family, size) {
  family <- rep_len(family, max(length(family), length(size)))
  dispersions <- get_family_field(family, "dispersion")
  # The dispersion of a single trial is not identifiable.
  is_single_trial <- get_family_field(family, "loss") == "binomial" & size == 1
  replace(dispersions, is_single_trial | dispersions == "size" & !is.na(size), "known")
}

# `cell_counts` has the observed cells at each level of each mode, and `varies_by_level` flags the
# modes whose noise can vary by level. A mode's `inverse_shape` is the inverse shape of the gamma
# prior on its scales. `min_variances` are the variance floors of the levels of mode `features`.
# `bounds` are those of `build_latent_bounds()`.
new_noise <- function(
  family,
  size,
  cell_counts,
  features,
  varies_by_level,
  min_variances,
  robust,
  bounds = list(NULL)
) {
  family <- rep_len(family, max(length(family), length(size), length(bounds)))
  loss <- get_family_field(family, "loss")
  loss[loss == "gaussian" & lengths(bounds) > 0] <- "censored"
  dispersions <- get_dispersion_kinds(family, size)
  modes <- Map(
    function(cell_counts, varies_by_level) {
      scales <- rep(1, length(cell_counts))
      list(
        scales = scales,
        inverse_shape = 0,
        variance = 1,
        cells = cell_counts,
        varies_by_level = varies_by_level
      )
    },
    cell_counts,
    varies_by_level
  )
  modes[[features]]$scales[dispersions == "size"] <- initial_count_size
  list(
    rules = new_cell_rules(
      replace(loss, robust & loss == "gaussian", "robust"),
      ifelse(is.na(size), 1, size),
      if (robust) gaussian_outlier_threshold else unbounded_threshold,
      ifelse(loss == "binomial" & dispersions == "precision", "saturated", "none"),
      bounds
    ),
    dispersions = dispersions,
    features = features,
    min_variances = min_variances,
    modes = modes
  )
}

# Returns the sum of the convex conjugate F*(x) over `cells`. Adding it to the loss F(z) - x z gives
# a Bregman divergence.
compute_conjugate_sum <- function(cells, noise, control) {
  loss <- replace(noise$rules$loss, noise$dispersions == "size", "poisson")
  if (all(loss == "gaussian")) {
    return(0)
  }
  zero_factors <- lapply(cells$dim, matrix, data = 0)
  sum_loss <- function(constant) {
    visit_cells(
      cells,
      zero_factors,
      control,
      new_cell_rules(loss, noise$rules$size, 0, constant)
    )$loss
  }
  sum_loss("saturated") - sum_loss("none")
}

# Tucker's part in resampling (`resampling.R`): refits to some of the slices, from the `start`.

specify_tucker_refits <- function(fit, mode, control) {
  x <- get_cp_data(fit, "fit")
  list(
    model = "tucker",
    x = x,
    settings = apply_changes(get_default_arguments(tucker_als), fit$settings),
    start = list(factors = lapply(unname(fit$factors), replace_na_with_zero), core = fit$core),
    mode = mode,
    samples = which(count_observed_per_level(x, control)[[mode]] > 0)
  )
}

take_tucker_samples <- function(specification, indices) {
  mode <- specification$mode
  factor <- specification$start$factors[[mode]]
  specification$start$factors[[mode]] <- factor[indices, , drop = FALSE]
  replace(specification, "x", list(take_levels(specification$x, mode, indices)))
}

create_tucker_fitter <- function(specification, control) {
  x <- specification$x
  ranks <- clamp_tucker_ranks(get_factor_ranks(specification$start$factors), dim(x))
  function(changes, seed, effort) {
    settings <- get_part_settings(specification, c(changes, rank = max(ranks)), effort)
    fit_tucker(x, ranks, specification$start, settings, seed, control)
  }
}

# PARAFAC2's part in resampling (`resampling.R`).

create_parafac2_fitter <- function(specification, control) {
  slices <- as_slice_list(specification$x)
  function(changes, seed, effort) {
    fit_parafac2(slices, get_part_settings(specification, changes, effort), seed, control)
  }
}

specify_parafac2_refits <- function(fit, mode, control) {
  if (mode == 3) {
    specification <- specify_array_resampling(fit, mode, control)
    specification$settings$init <- get_parafac2_init(fit)
    specification
  }
}

prepare_parafac2_bootstrap <- function(specification, fit, control) {
  specification$settings <- get_bootstrap_settings(specification, fit$observed)
  specification$settings$init <- get_parafac2_init(fit)
  specification
}

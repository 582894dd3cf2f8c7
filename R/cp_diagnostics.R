#' @rdname cp_consistency
#' @export
cp_diagnostics <- function(
  fit,
  mode = NULL,
  newdata = NULL,
  ...,
  level = 0.001,
  covariates = NULL
) {
  check_dots(...)
  check_required(fit)
  fit <- check_fit(fit, "fit", c(identified_models, "tucker_als"))
  modes <- choose_data_modes(fit, mode, single = !is.null(newdata))
  level <- check_level(level)
  x <- if (is_chunked(fit[["data"]])) get_fit_chunks(fit) else get_solver(fit)$get_data(fit, "fit")
  control <- new_control()
  new <- score_newdata(fit, check_in_memory(newdata, "newdata"), modes[1], covariates, control)
  do.call(rbind, lapply(modes, diagnose_slices, fit, x, new, level, control))
}

# The fitted slices are the reference, for themselves or for the `new` ones.
diagnose_slices <- function(mode, fit, x, new, level, control) {
  factors <- get_solver(fit)$data_factors(fit)
  slices <- measure_slices(fit, mode, x, new, control)
  reference <- get_cached_calibration(list(unclass(fit)[names(fit) != "data"], mode), {
    fitted_slices <- if (is.null(new)) slices else measure_slices(fit, mode, x, NULL, control)
    calibrate_slices(fitted_slices, fit, mode, x, control)
  })
  p_values <- if (is.null(new)) reference$p_values else test_slices(slices, reference, "new")
  rows <- new$rows %||% factors[[mode]]
  list2DF(list(
    mode = rep(names(factors)[mode], nrow(rows)),
    index = seq_len(nrow(rows)),
    label = rownames(rows) %||% rep(NA_character_, nrow(rows)),
    residual = slices$residual,
    leverage = slices$leverage,
    outlying = (p_values < level) %in% TRUE,
    p.value = p_values
  ))
}

# For each slice of `x` or, if given, of `new`: its `residual` and `leverage`; the `distance` of its
# scores from the other slices', as Hotelling's; and an unbiased estimate of its `noise`, with its
# degrees of `freedom`.
measure_slices <- function(fit, mode, x, new, control) {
  solver <- get_solver(fit)
  rows <- solver$data_factors(fit)[[mode]]
  inverse <- if (ncol(rows) > 0) compute_pseudo_inverse(replace_na_with_zero(rows)) else t(rows)
  if (is.null(new)) {
    leverage <- rowSums(rows * t(inverse))
    odds <- leverage / pmax(1 - leverage, 1e-12)
  } else {
    odds <- rowSums((new$rows %*% tcrossprod(inverse)) * new$rows)
    # The leverage that the slice would have, were it added to the fit.
    leverage <- 1 - 1 / (1 + odds)
  }
  residuals <- solver$compute_slice_residuals(new$fit %||% fit, new$x %||% x, mode, control)
  freedoms <- pmax(residuals$counts - ncol(rows), 1)
  lapply(FUN = unname, list(
    residual = residuals$values,
    leverage = leverage,
    distance = odds * sum(!is.na(rowSums(rows))),
    freedom = freedoms,
    noise = pmax(residuals$values * sqrt(residuals$counts / freedoms), residuals$resolution)
  ))
}

# The `calibration` from held-out slices where the fit allows refits, and else from the fitted ones;
# the `unit` of its residuals; and the `p_values` of the fitted `slices`.
calibrate_slices <- function(slices, fit, mode, x, control) {
  specify_refits <- get_solver(fit)$specify_refits
  specification <- if (!is.null(specify_refits) && !is_chunked(x)) {
    specify_refits(fit, mode, control)
  }
  if (length(specification$samples) > 1) {
    folds <- create_sample_folds(specification$samples)
    parts <- run_cross_fitting(specification, folds, measure_held_out_slices, control = control)
    for (field in c("distance", "noise")) {
      slices[[field]][specification$samples] <- unlist(lapply(parts, `[[`, field))
    }
  }
  reference <- list(unit = max(slices$noise, 1e-300, na.rm = TRUE))
  reference$calibration <- fit_calibration(get_slice_statistics(slices, reference), slices$freedom)
  c(reference, list(p_values = test_slices(slices, reference, "fitted")))
}

measure_held_out_slices <- function(partition, fold, control) {
  specification <- partition$training
  solver <- get_named_solver(specification$model)
  fit <- solver$create_fitter(specification, control)(list(starts = 1L), 1L, "reduced")
  new <- solver$score_samples(fit, partition$held_out$x, specification$mode, control)
  measure_slices(fit, specification$mode, NULL, new, control)
}

get_slice_statistics <- function(slices, reference) {
  cbind((slices$noise / reference$unit)^2, slices$distance)
}

test_slices <- function(slices, reference, role) {
  statistics <- get_slice_statistics(slices, reference)
  compute_p_values(reference$calibration, statistics, slices$freedom, role)
}

compute_cp_slice_residuals <- function(fit, x, mode, control) {
  model <- list(factors = fit$factors, weights = fit$weights * fit$scale, scale = fit$scale)
  compute_slice_rms(x, model, mode, sum_cp_slice_squares, max(fit$weights), control)
}

compute_tucker_slice_residuals <- function(fit, x, mode, control) {
  scale <- compute_unit_scale(max(abs(fit$core)))
  model <- list(factors = fit$factors, core = fit$core * scale, scale = scale)
  compute_slice_rms(x, model, mode, sum_tucker_slice_squares, max(abs(fit$core)), control)
}

# `x` is an array, or a list of new slices.
compute_parafac2_slice_residuals <- function(fit, x, mode, control) {
  fitted <- stack_padded_slices(compute_fitted_slices(fit))
  residuals <- (if (is.list(x)) stack_padded_slices(x) else x) - fitted
  model <- list(factors = list(), scale = compute_unit_scale(max(fit$weights)))
  sum_squares <- function(x, model, mode, control) {
    sum_by_level(x, (x * model$scale)^2, mode, control)
  }
  compute_slice_rms(residuals, model, mode, sum_squares, max(fit$weights), control)
}

# The root mean square residual of each slice, as `values`, its cell `counts`, and the `resolution`
# that rounding leaves a model of this `norm`. The `model` is one of the data times `model$scale`.
compute_slice_rms <- function(x, model, mode, sum_squares, norm, control) {
  if (is_chunked(x)) {
    counts <- x$slices[[mode]]
    model$factors <- lapply(model$factors, replace_na_with_zero)
    sums <- sum_chunk_slice_squares(x, model, mode, sum_squares, control)
  } else {
    known <- drop_unidentified_levels(x, model$factors, mode)
    counts <- count_observed_per_level(known$x, control)[[mode]]
    model$factors <- lapply(known$factors, replace_na_with_zero)
    sums <- sum_squares(known$x, model, mode, control)
  }
  list(
    values = ifelse(counts > 0, sqrt(pmax(sums, 0) / counts) / model$scale, NA),
    counts = counts,
    resolution = 1e-7 * norm / sqrt(prod(dim(x)))
  )
}

sum_cp_slice_squares <- function(x, model, mode, control) {
  factors <- absorb_weights(model)
  if (!has_absent_zeros(x)) {
    return(sum_slice_squared_residuals(as_cells(x, model$scale), factors, mode, control))
  }
  fitted <- evaluate_at_stored_cells(x, model$factors, model$weights, control)
  gram <- Reduce(`*`, lapply(factors[-mode], crossprod))
  sum_slice_squares(x, fitted, model$scale, factors[[mode]], gram, mode, control)
}

sum_tucker_slice_squares <- function(x, model, mode, control) {
  fitted <- evaluate_tucker_at_stored_cells(x, model, control)
  products <- multiply_core_by_grams(model$core, model$factors, mode)
  gram <- tcrossprod(tensor_unfold(model$core, mode), tensor_unfold(products, mode))
  sum_slice_squares(x, fitted, model$scale, model$factors[[mode]], gram, mode, control)
}

# From the `fitted` values of the stored cells. A slice's fitted sum of squares is the quadratic
# form of its row of `factor` in `gram`.
sum_slice_squares <- function(x, fitted, scale, factor, gram, mode, control) {
  squares <- (get_stored_values(x) * scale - fitted)^2
  if (!has_absent_zeros(x)) {
    return(sum_by_level(x, squares, mode, control))
  }
  # As if every cell were 0, and then corrected at the stored ones.
  rowSums((factor %*% gram) * factor) +
    sum_by_level(x, replace_na_with_zero(squares) - fitted^2, mode, control)
}

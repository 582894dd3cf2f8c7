# A tensor on disk with missing cells, as the source of a compressed search (`chunk_source.R`).
#
# Missing cells turn a large component into noise that masks the small ones in any sketch, so the
# starts are first searched in memory, on a subset of the slices. Each pass then solves the last
# mode's rows exactly, and sketches the residuals at the observed cells. That gives a quadratic
# *surrogate* of the loss. Its gradient is exact, and its curvature in each fiber along the last
# mode is that fiber's observed fraction times a `damping` factor, as in Levenberg-Marquardt. The
# surrogate is minimized in memory, and the next pass accepts or rejects the step.

incomplete_chunk_options <- list(
  # The subset has this many slices for each test vector, or this many cells (8 MB) if that is more.
  subset_slices_per_vector = 4,
  min_subset_cell_count = 1e6,
  # The surrogate is minimized until a step adds less than `tol` of the gain so far.
  surrogate_stopping = list(max_iter = 200, tol = 1e-4),
  sweeps_per_surrogate_step = 10,
  # The bounds of the factor by which one pass changes the damping.
  damping_ratio_range = c(0.5, 4)
)

new_incomplete_chunk_source <- function(solver, problem, settings, seed, control) {
  list(
    open = function() start_incomplete_search(solver, problem, settings, seed, control),
    compress = function(search) compress_sketch(search, solver, problem, control),
    refine = function(search, incumbent) {
      search <- refine_on_sketch(search, incumbent, solver, problem, control)
      search <- minimize_surrogate(search, incumbent, solver, problem, control)
      search <- check_step_by_pass(search, incumbent, solver, problem, settings, control)
      choose_next_step(search, incumbent, solver, problem, settings)
    }
  )
}

# A search with one state, and the sketch around it.
start_incomplete_search <- function(solver, problem, settings, seed, control) {
  vectors <- draw_test_vectors(problem)
  slices <- choose_subset_slices(problem$x, ncol(vectors))
  start <- solver$create_chunk_start(problem, slices, settings, seed, control)
  sketch <- list(core = vectors, column_count = ncol(vectors))
  pass <- sketch_residuals(sketch, start, start$ridge, TRUE, problem, control)
  state <- solver$replace_last_factor(start, pass$right, problem, control)
  state <- set_measured_loss(state, pass$loss)
  # Rows that were solved separately break a constraint that couples them, so any step replaces
  # them.
  state[c("start", "ridge", "is_infeasible")] <-
    list(1L, compute_chunk_ridge(problem, pass$loss), !problem$has_free_rows)
  search <- new_search(list(state))
  replace(search, "sketch", list(set_damping(pass$sketch, 1, state)))
}

# Slices that have data, by the golden-ratio sequence, which does not alias with a periodic pattern.
choose_subset_slices <- function(x, vector_count) {
  options <- incomplete_chunk_options
  slice_count <- max(
    options$subset_slices_per_vector * vector_count,
    options$min_subset_cell_count %/% get_frame_matrix_dim(dim(x))[1]
  )
  slices <- which(x$slices[[length(dim(x))]] > 0)
  sort(utils::head(slices[order(compute_golden_sequence(length(slices)))], slice_count))
}

# The `slices` of the last mode, which must be ascending, as an array.
collect_slices <- function(x, slices, control) {
  last_mode <- length(dim(x))
  by_slice <- list(is_selected = cbind(seq_len(dim(x)[last_mode]) %in% slices))
  values <- unlist(map_reduce_chunks(x, take_selected_slices, list(), c, control, by_slice))
  labels <- get_mode_labels(x)
  labels[last_mode] <- list(labels[[last_mode]][slices])
  dimensions <- replace(dim(x), last_mode, length(slices))
  structure(values, dim = dimensions, dimnames = drop_empty_dimnames(labels))
}

take_selected_slices <- function(chunk, is_selected, control) {
  list(c(take_levels(chunk, length(dim(chunk)), which(is_selected))))
}

compute_chunk_ridge <- function(problem, loss) {
  problem$options$ridge + problem$options$ridge_per_loss * loss
}

# One pass around the `state`, whose right factor is first refitted under `ridge` if `refits`.
# Returns that factor as `right`, the `loss`, and the `sketch` that follows the `previous` one.
sketch_residuals <- function(previous, state, ridge, refits, problem, control) {
  last_mode <- length(dim(problem$x))
  nonneg <- isTRUE(problem$options[["nonneg"]][last_mode])
  arguments <- list(
    vectors = choose_test_vectors(previous, state$left, control),
    left = state$left,
    scale = problem$scale,
    row_model = if (refits) list(scale = problem$scale, ridge = ridge, nonneg = nonneg)
  )
  pass <- sum_chunks(problem$x, project_residuals, arguments, control, if (!refits) state["right"])
  right <- pass$rows[, -seq_len(ncol(arguments$vectors)), drop = FALSE]
  projection <- orthonormalize_sketch(pass, dim(problem$x), control)
  sketch <- list(
    basis = projection$basis,
    residuals = projection$core,
    model = state$left %*% crossprod(right, projection$basis),
    observed_fractions = pass$counts / nrow(right),
    column_count = previous$column_count
  )
  list(sketch = sketch, right = right, loss = pass$loss)
}

# One chunk's part of that pass.
project_residuals <- function(chunk, vectors, left, scale, row_model, right = NULL, control) {
  attributes(chunk) <- list(dim = get_frame_matrix_dim(dim(chunk)))
  right <- right %||%
    replace_na_with_zero(score_slices(chunk, list(left, NULL), 2, control, row_model))
  fitted <- core_expand_kruskal(list(left, right), rep(1, ncol(left)), control)
  residuals <- as_cells(chunk * scale - fitted)
  is_missing <- is.na(chunk)
  residuals$values[is_missing] <- 0
  rows <- cbind(core_project(residuals, vectors, 1, control), right)
  sums <- list(
    columns = core_project(residuals, rows, 2, control),
    loss = core_summarize(residuals, control)$norm^2,
    counts = ncol(chunk) - rowSums(is_missing)
  )
  list(sums = sums, rows = list(rows))
}

# Sets the surrogate's `curvatures`, and the `weight` that scales the largest of them to 1.
set_damping <- function(sketch, damping, state) {
  curvatures <- damping * sketch$observed_fractions
  sketch[c("damping", "curvatures", "weight", "ridge")] <-
    list(damping, curvatures, 1 / max(curvatures), state$ridge)
  majorize_surrogate(sketch, sketch$model)
}

# Sets the `core` to the complete tensor whose squared error majorizes the surrogate at `point`.
majorize_surrogate <- function(sketch, point) {
  change <- point - sketch$model
  sketch$core <- c(point) + sketch$weight * (sketch$residuals - c(sketch$curvatures * change))
  sketch
}

# The `state` as a `point` in the sketch's coordinates, and the `gain` over the `incumbent` that the
# surrogate predicts for it.
evaluate_surrogate <- function(sketch, state, incumbent, solver, problem) {
  coordinates <- crossprod(sketch$basis, state$right)
  point <- tcrossprod(state$left, coordinates)
  change <- point - sketch$model
  # A constraint can take the right factor out of the span of the basis.
  remainder <- state$right - sketch$basis %*% coordinates
  loss_change <- sum(change * (sketch$curvatures * change - 2 * c(sketch$residuals))) +
    sum(crossprod(state$left) * crossprod(remainder)) / sketch$weight
  list(point = point, gain = compute_gain(loss_change, state, incumbent, solver, problem))
}

# The decrease of the penalized loss at the incumbent's ridge, which majorizes the objective of an
# adaptive ridge (`src/solvers/ridge.h`).
compute_gain <- function(loss_change, state, incumbent, solver, problem) {
  penalty_change <- solver$sum_penalized_squares(state, problem) -
    solver$sum_penalized_squares(incumbent, problem)
  -loss_change - incumbent$ridge * penalty_change
}

# Majorization-minimization with Nesterov's momentum, which restarts where a step loses. Each step
# fits a complete tensor, so it serves every model and constraint. Sets the `predicted_gain`.
minimize_surrogate <- function(search, incumbent, solver, problem, control) {
  options <- incomplete_chunk_options
  evaluate_search <- function(search) {
    evaluate_surrogate(search$sketch, get_incumbent(search), incumbent, solver, problem)
  }
  best <- previous <- evaluate_search(search)
  step_count <- 0
  for (iteration in seq_len(options$surrogate_stopping$max_iter)) {
    point <- best$point + step_count / (step_count + 3) * (best$point - previous$point)
    trial <- list(
      states = search$states, sketch = majorize_surrogate(search$sketch, point),
      next_step = "refine"
    )
    trial <- refine_on_sketch(
      trial, incumbent, solver, problem, control, options$sweeps_per_surrogate_step
    )
    current <- evaluate_search(trial)
    increment <- current$gain - best$gain
    if (increment > 0) {
      search$states <- trial$states
      previous <- best
      best <- current
    }
    is_small <- increment <= options$surrogate_stopping$tol * abs(best$gain)
    if (is_small && (increment > 0 || step_count == 0)) {
      break
    }
    step_count <- if (increment > 0) step_count + 1 else 0
  }
  replace(search, "predicted_gain", best$gain)
}

# Measures the search's state by a pass, and keeps the better of it and the `incumbent`.
check_step_by_pass <- function(search, incumbent, solver, problem, settings, control) {
  candidate <- get_incumbent(search)
  refits <- problem$has_free_rows
  pass <- sketch_residuals(search$sketch, candidate, incumbent$ridge, refits, problem, control)
  if (refits) {
    candidate <- solver$replace_last_factor(candidate, pass$right, problem, control)
  }
  candidate <- set_measured_loss(candidate, pass$loss)
  candidate$ridge <- compute_chunk_ridge(problem, pass$loss)
  gain <- compute_gain(pass$loss - incumbent$loss, candidate, incumbent, solver, problem)
  is_first <- isTRUE(incumbent[["is_infeasible"]])
  is_accepted <- is_first || gain >= 0
  best <- if (is_accepted) candidate else incumbent
  damping <- search$sketch$damping
  if (!is_first) {
    damping <- damping * estimate_curvature_ratio(gain, search$predicted_gain)
  }
  search$sketch <- set_damping(if (is_accepted) pass$sketch else search$sketch, damping, best)
  remaining_gain <- min(max(gain, search$predicted_gain), best$loss)
  has_converged <- !is_first && settings$tol > 0 &&
    remaining_gain < compute_min_gain(best$loss, settings)
  search$states <- list(best)
  replace(search, "status", if (has_converged) "converged" else "max_iter")
}

# The loss's curvature along a step over the surrogate's, from the two gains (Barzilai and Borwein).
estimate_curvature_ratio <- function(gain, predicted_gain) {
  range <- incomplete_chunk_options$damping_ratio_range
  if (predicted_gain <= 0) 1 else min(max(2 - gain / predicted_gain, range[1]), range[2])
}

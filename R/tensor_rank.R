#' Bounds on the rank and the border rank of a small tensor
#'
#' The *rank* is the fewest outer products that add up to a tensor. The *border
#' rank* is the fewest that come arbitrarily close; where it is lower, the terms
#' grow without bound and cancel. Both are over the real numbers.
#'
#' The upper bounds come from a search by damped Gauss-Newton steps, and each
#' comes with the decomposition that attains it. A failed search proves
#' nothing, so the lower bound comes from algebra alone: the ranks of the
#' unfoldings and, for three modes with square slices, Strassen's commutator
#' bound and whether the slices can be diagonalised together (for 2 x 2 x 2, the
#' sign of the hyperdeterminant). All of it is in floating point, so the result
#' is numerical evidence, and not a proof.
#'
#' @param x A numeric array of at most 1,000 cells, without `NA`; or a matrix.
#' @param starts Whole number: the maximum number of random starts for each rank.
#' @param ... Must be empty.
#' @return A list of class `rankfold_rank`:
#'   * `rank`, `fit`: an upper bound, and a CP fit of that rank with a relative
#'     error below 1e-10.
#'   * `border_rank`, `border_fit`: an upper bound, and a fit whose error was
#'     still decreasing, below 1e-3, as its terms diverged.
#'   * `lower`, `border_lower`: lower bounds on the two.
#'   * `exact`: whether the bounds on the rank are equal.
#' @references Strassen, V. (1983). Rank and optimal computation of generic
#'   tensors. *Linear Algebra and its Applications*, 52-53, 645-685.
#' @examples
#' w <- array(c(0, 1, 1, 0, 1, 0, 0, 0), c(2, 2, 2))
#' tensor_rank(w)
#' @export
tensor_rank <- function(x, ..., starts = 40) {
  check_dots(...)
  check_required(x)
  control <- new_control()
  starts <- check_count(starts, "starts", maximum = limits$starts)
  x <- as_tensor(x)
  check_cell_count(
    prod(dim(x)), if (sum(dim(x) > 1) > 2) limits$rank_cells else 1e6, "Bounding the rank of `x`"
  )
  x <- as_bare_array(x)
  summary <- summarize_tensor(x, "x", control)
  if (!summary$complete) {
    abort_cell(x, which(is.na(x))[1], "x", "`tensor_rank()` requires complete data")
  }
  bounds <- list(rank = 0L, border_rank = 0L, lower = 0L, border_lower = 0L)
  if (summary$norm > 0) {
    bounds <- compute_rank_bounds(x, summary$norm, starts, draw_seed(), control)
  }
  structure(c(bounds, list(exact = bounds$lower == bounds$rank)), class = "rankfold_rank")
}

compute_rank_bounds <- function(x, norm, starts, seed, control) {
  bases <- lapply(seq_along(dim(x)), function(mode) {
    decomposition <- svd(tensor_unfold(x / norm, mode), nv = 0)
    decomposition$u[, decomposition$d > 1e-11, drop = FALSE]
  })
  mode_ranks <- vapply(bases, ncol, 1L)
  core <- array(core_compress(as_cells(x, 1 / norm), bases, mode_ranks, control)$core, mode_ranks)
  lower <- compute_rank_lower_bounds(drop(core), max(mode_ranks), seed)
  solutions <- search_rank_upper_bounds(core, lower, starts, seed, control)
  fits <- lapply(solutions, function(factors) {
    start <- Map(`%*%`, bases, factors)
    start[[1]] <- start[[1]] * norm
    cp_als(x, ncol(start[[1]]), init = start, max_iter = 2, accelerate = FALSE)
  })
  if (fits$border$rank < fits$exact$rank) {
    fits$border[c("degenerate", "diverging", "converged", "status")] <- list(
      TRUE,
      which(fits$border$weights > 3 * norm),
      FALSE,
      "degenerate"
    )
  }
  list(
    rank = fits$exact$rank,
    border_rank = fits$border$rank,
    lower = as.integer(lower$rank),
    border_lower = as.integer(lower$border),
    fit = fits$exact,
    border_fit = fits$border
  )
}

# `core` has no mode of length 1, and unfoldings of full rank.
compute_rank_lower_bounds <- function(core, max_mode_rank, seed) {
  bounds <- list(rank = max_mode_rank, border = max_mode_rank)
  for (mode in if (length(dim(core)) == 3) 1:3) {
    slice_dims <- dim(core)[-mode]
    if (slice_dims[1] != slice_dims[2]) {
      next
    }
    combinations <- crossprod(
      tensor_unfold(core, mode),
      core_draw_uniform(dim(core)[mode], 3, seed)
    )
    slices <- lapply(1:3, function(index) matrix(combinations[, index], slice_dims[1]))
    if (rcond(slices[[1]]) < 1e-6) {
      next
    }
    a <- solve(slices[[1]], slices[[2]])
    b <- solve(slices[[1]], slices[[3]])
    commutator_rank <- sum(svd(a %*% b - b %*% a)$d > 1e-8 * norm(a, "F") * norm(b, "F"))
    spectrum <- eigen(a)
    has_complex_eigenvalue <- any(abs(Im(spectrum$values)) > 1e-3 * norm(a, "F"))
    border <- slice_dims[1] + max(ceiling(commutator_rank / 2), has_complex_eigenvalue)
    is_defective <- rcond(spectrum$vectors) < 1e-6
    bounds <- Map(max, bounds, list(max(border, slice_dims[1] + is_defective), border))
  }
  bounds
}

# The outcome of a start at one rank, encoded as an objective to minimize.
rank_outcomes <- c(exact = 0, border = 1, failed = 2)

search_rank_upper_bounds <- function(core, lower, starts, seed, control) {
  solver <- list(advance_states = advance_rank_attempts, method = "levenberg_marquardt")
  border <- NULL
  rank <- lower$border
  while (rank < length(core) / max(dim(core))) {
    target <- rank_outcomes[[if (rank >= lower$rank) "exact" else "border"]]
    # Large systems are slow to solve, and get fewer starts.
    start_count <- max(1, min(starts, floor(4e7 / (rank * sum(dim(core)))^3)))
    seeds <- derive_seeds(derive_seeds(seed, rank)[rank], start_count)
    states <- lapply(seeds, function(seed) list(kind = "random", seed = seed))
    if (is.null(border) || rank >= lower$rank) {
      problem <- list(core = core, rank = rank, target = target)
      best <- run_successive_halving(solver, problem, states, list(), control)
      border <- border %||% if (best$objective < rank_outcomes[["failed"]]) best$factors
      if (best$objective == rank_outcomes[["exact"]]) {
        return(list(border = border, exact = best$factors))
      }
    }
    rank <- rank + max(1, rank %/% 8)
  }
  trivial <- decompose_by_fibres(core)
  list(border = border %||% trivial, exact = trivial)
}

advance_rank_attempts <- function(states, problem, control) {
  lapply(states, function(state) {
    attempt <- fit_ridge_path(problem$core, problem$rank, state$seed, control)
    # An exact fit below the algebraic lower bound is a rounding artefact.
    is_exact <- attempt$exact && problem$target == rank_outcomes[["exact"]]
    outcome <- if (is_exact) "exact" else if (attempt$border) "border" else "failed"
    list(factors = attempt$factors, objective = rank_outcomes[[outcome]])
  })
}

# Continuation in a ridge that decreases to 0. The terms' norms converge if `rank` is at least the
# tensor's rank, and diverge if it is only at least the border rank.
fit_ridge_path <- function(core, rank, seed, control) {
  seeds <- derive_seeds(seed, length(dim(core)))
  result <- list(
    factors = Map(
      function(level_count, seed) core_draw_uniform(level_count, rank, seed) / sqrt(level_count),
      dim(core),
      seeds
    )
  )
  errors <- max_norms <- numeric()
  # Steps are cheap for the smallest systems, and a border rank shows only after many.
  max_iter <- c(300, 60, 12)[findInterval(rank * sum(dim(core)), c(0, 40, 300))]
  for (ridge in c(10^-c(2:4, seq(6, 14, 2)), 0)) {
    result <- core_refine_by_marquardt(as_cells(core), result$factors, ridge, max_iter, control)
    errors <- c(result$error, errors)
    max_norms <- c(max(Reduce(`*`, lapply(result$factors, compute_column_norms))), max_norms)
    if (length(errors) > 3 && errors[1] > 0.9 * errors[2]) break
  }
  is_bounded <- max_norms[1] < 1e3 && max_norms[1] < 1.5 * max_norms[3]
  list(
    factors = result$factors,
    exact = errors[1] < 1e-11 && is_bounded,
    border = length(errors) > 6 &&
      errors[1] < 1e-3 &&
      errors[1] < 0.9 * errors[2] &&
      max_norms[1] > 1.3 * max_norms[5]
  )
}

# A term for each fibre along the longest mode.
decompose_by_fibres <- function(core) {
  longest_mode <- which.max(dim(core))
  other_dims <- dim(core)[-longest_mode]
  positions <- arrayInd(seq_len(prod(other_dims)), other_dims)
  indicators <- lapply(seq_along(other_dims), function(mode) {
    diag(other_dims[mode])[, positions[, mode], drop = FALSE]
  })
  append(indicators, list(tensor_unfold(core, longest_mode)), longest_mode - 1)
}

#' @export
print.rankfold_rank <- function(x, ...) {
  format_bounds <- function(lower, upper) {
    if (lower == upper) paste(upper, "(the bounds meet)") else paste("from", lower, "to", upper)
  }
  writeLines(c(
    paste("Rank:", format_bounds(x$lower, x$rank)),
    paste("Border rank:", format_bounds(x$border_lower, x$border_rank)),
    "These bounds are numerical evidence, not a proof."
  ))
  invisible(x)
}

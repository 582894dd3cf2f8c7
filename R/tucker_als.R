#' Tucker decomposition of a tensor
#'
#' Gives each mode its own components, and a small core that holds their
#' interactions. Unlike CP it always has a best fit, and its modes may differ in rank.
#' But like principal components, its axes can be rotated freely: see
#' [tucker_rotate()].
#'
#' The fit minimises
#' \deqn{\|X - G \times_1 A \times_2 B \times_3 C\|^2}
#' over the observed cells, with orthonormal factors, and likewise at any order. A
#' sweep moves each factor towards the leading singular vectors of the data,
#' projected on the other factors. Where few cells are missing, the model imputes
#' them. Otherwise each factor is solved by least squares on the observed cells. Both add a
#' noise-adaptive ridge on the core, as in [cp_als()].
#'
#' With `rank = NULL`, an overparameterized model is truncated. The candidates lie on the
#' convex hull of the loss against the parameter count (Ceulemans and Kiers, 2006). They are
#' compared by a Gaussian likelihood in which each step along the hull has its own variance, with
#' a penalty for what white noise could gain. This is done on the data divided by its noise
#' scales, as with `cp_als(noise = "estimated")`; the fit itself is least squares. So these are the
#' components that exceed the noise level, which in real data may be too many to interpret.
#'
#' @section Non-negativity:
#' `nonneg = TRUE` constrains every factor and the core, so the model is a sum of
#' non-negative terms. A selection of modes constrains only their factors. Constrained columns
#' have unit length but are not orthogonal, and [tucker_rotate()] does not apply. They are unique
#' only if the factors and the core have enough zeros. A free core can undo any mixing of the
#' columns, so they are then not unique, and may approach each other without converging.
#' `rank = NULL` takes the ranks of the unconstrained model. `x` cannot be a [chunked_tensor()].
#'
#' @inheritParams cp_als
#' @param rank Whole numbers: the number of components, for each mode or for all. A mode
#'   gets no more than it has levels, or than the product of the others' ranks.
#'   `NULL` chooses them.
#' @param nonneg `TRUE` for all factors and the core. Or the modes whose factors are
#'   non-negative: numbers, strings, or a logical value for each mode.
#' @param init `"auto"`, the higher-order SVD (HOSVD); `"random"`; a list with
#'   a factor matrix per mode; or an earlier fit.
#' @return A list of class `rankfold_tucker`; see [rankfold_fit] for its methods.
#'   * `core`: an array with a level for each component of each mode. Its slices along
#'     a mode are orthogonal, and the largest comes first. Under `nonneg` they are only sorted.
#'   * `factors`: a matrix per mode, with orthonormal columns whose largest entry is
#'     positive. A slice with no observed cell has a row of `NA`. For `nonneg`, see below.
#'   * `rank`: the core's dimensions.
#'   * `error`: \eqn{\|x - \hat x\| / \|x\|} over the observed cells.
#'   * `trace`, `iterations`, `converged`: as for CP.
#' @references Ceulemans, E. and Kiers, H. A. L. (2006). Selecting among three-mode principal
#'   component models of different types and complexities. *British Journal of Mathematical and
#'   Statistical Psychology*, 59, 133-150.
#'
#'   Kroonenberg, P. M. and de Leeuw, J. (1980). Principal component
#'   analysis of three-mode data by means of alternating least squares algorithms.
#'   *Psychometrika*, 45, 69-97.
#' @seealso [tucker_rotate()], [predict.rankfold_tucker()]
#' @examples
#' fit <- tucker_als(iris3, c(3, 2, 2))
#' summary(fit)
#' plot(fit, type = "core")
#'
#' tucker_core(tucker_als(iris3, 2, nonneg = TRUE))
#' @export
tucker_als <- function(
  x,
  rank = NULL,
  ...,
  nonneg = FALSE,
  init = "auto",
  starts = NULL,
  max_iter = 2000,
  tol = 1e-10,
  threads = getOption("rankfold.threads", 2),
  verbose = NULL,
  keep_data = TRUE
) {
  check_dots(...)
  check_required(x)
  control <- new_control(threads, verbose)
  input <- if (is_chunked(x)) list(x = check_chunked(x, "x")) else read_data(x)
  tensor <- input$x
  settings <- c(
    list(rank = if (!is.null(rank)) check_tucker_rank(rank, tensor)),
    list(nonneg = check_tucker_nonneg(nonneg, tensor)),
    check_common_settings(starts, max_iter, tol, keep_data)
  )
  start <- check_tucker_init(init, tensor, settings$rank)
  settings$init <- if (is.character(init)) init else "auto"
  ranks <- if (is.list(start)) get_factor_ranks(start$factors) else settings$rank
  if (is_chunked(x) && is.null(ranks)) {
    abort("argument", "A `chunked_tensor()` needs its `rank`. Choose it on a part of the data.")
  }
  tensor <- collect_small_chunked(tensor, utils::tail(ranks, 1), control)
  if (is_chunked(tensor)) {
    return(fit_chunked_tucker(x, ranks, start, settings, draw_seed(), control))
  }
  fit_tucker(tensor, ranks, start, settings, draw_seed(), control, x, input$schema)
}

# NULL `ranks` are chosen. The fit stores `data` and `schema`.
fit_tucker <- function(x, ranks, start, settings, seed, control, data = x, schema = NULL) {
  problem <- build_tucker_problem(x, ranks %||% 1L, control)
  force(seed)
  result <- with_core_errors(arg = "x", {
    choice <- if (is.null(ranks)) choose_tucker_ranks(problem, control)
    problem <- with_tucker_options(problem, ranks %||% choice$ranks, settings)
    search_settings <- replace(settings, "init", list(start))
    search <- if (any(settings$nonneg)) run_nonneg_tucker_search else run_tucker_search
    search(get_named_solver("tucker"), problem, search_settings, seed, control)
  })
  fields <- build_tucker_fields(result, problem, control, settings$nonneg)
  fields$only_noise <- isTRUE(choice$only_noise)
  new_fit("tucker", fields, result, settings, data, schema)
}

get_factor_ranks <- function(factors) unname(vapply(factors, ncol, 1L))

check_tucker_rank <- function(rank, x) {
  mode_count <- length(dim(x))
  if (!is_whole(rank, c(1, mode_count))) {
    abort_argument(
      "rank", paste("whole numbers: one, or one for each of the", mode_count, "modes"), rank
    )
  }
  rank <- rank[order_by_name(names(rank), names(dimnames(x)), length(rank))]
  ranks <- vapply(rep_len(rank, mode_count), check_count, 1L, "rank", maximum = limits$rank)
  clamp_tucker_ranks(ranks, dim(x))
}

# A mode's rank is at most its length, and at most the product of the other ranks.
clamp_tucker_ranks <- function(ranks, dims) {
  ranks <- pmin(unname(ranks), unname(dims))
  as.integer(pmin(ranks, prod(ranks) / ranks))
}

check_tucker_init <- function(init, x, ranks) {
  model <- if (inherits(init, "rankfold_fit")) check_fit(init, "init", "tucker_als")
  if (!is_plain_list(init)) {
    return(check_choice(init, "init", c("auto", "random")))
  }
  factors <- model$factors %||% init
  if (length(factors) != length(dim(x))) {
    abort_argument(
      "init", paste("a factor matrix for each of the", length(dim(x)), "modes"), factors
    )
  }
  ranks <- ranks %||% check_tucker_rank(unname(vapply(factors, NCOL, 1L)), x)
  factors <- Map(
    check_factor_matrix, factors, dim(x), get_mode_labels(x), ranks,
    paste0("init[[", seq_along(ranks), "]]")
  )
  list(
    factors = lapply(lapply(factors, replace_na_with_zero), normalize_columns),
    core = model$core
  )
}

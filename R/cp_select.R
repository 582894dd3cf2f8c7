#' Choose the rank of a CP model
#'
#' Fits a range of ranks, and recommends the highest that the data supports.
#'
#' A rank is supported if its model passes three tests.
#' 1. It **predicts** held-out cells better than every lower rank, by two standard
#'    errors. Components that fit only noise fail here.
#' 2. It is **not degenerate**.
#' 3. It **fits no artefacts**, such as scatter. There are none if it leaves only
#'    noise (`leftover` is at most 1). Otherwise it needs a `consistency` of at least 50,
#'    or a `split_half` of at least 0.95. Either suffices, since collinear components
#'    lower the first and few samples the second.
#'
#' The `reason` lists the figures that support the recommended rank and those that do not. It
#' names any cell or sample that holds over 90% of a component.
#'
#' By default a few noisy samples or channels cannot decide the rank: all ranks are fitted and
#' compared on the data divided by its noise scales, as a model of rank 6 or more estimates them.
#' The recommended fit then has scales of its own, as from `cp_als(noise = "estimated")`.
#'
#' Where the missing cells are the same along a mode, as scatter is, each half of its levels has the
#' same cells held out.
#'
#' Large data needs only some of the five folds. All ranks are evaluated on the same folds and
#' splits, whatever the range. The
#' ranks run on your [future::plan()], if you have set one. A large, complete tensor
#' has its halves and random starts fitted to its truncated HOSVD. Beyond 3e5 cells, a rank
#' that predicts no better is fitted to a `tol` of up to 1e-5.
#'
#' @inheritParams cp_als
#' @param ranks Whole numbers: the ranks to try. `NULL` tries 1 to 6, and continues
#'   until the last three are not supported, and further while predictions
#'   improve and some higher rank leaves only noise; but not past rank 50.
#' @param ... Other arguments of [cp_als()], such as `nonneg`, by name.
#' @param model String: `"cp"`, or `"parafac2"` for [parafac2_als()] and its
#'   arguments. `NULL` is CP, unless `x` is a list of matrices that differ in length.
#' @param mode Number or string: the mode of the samples, which is split in half.
#'   By default the first or, for PARAFAC2, the slices.
#' @param noise String: `"estimated"` or `"equal"`, as in [cp_als()]. The default is `"equal"` where
#'   `"estimated"` is not available, as for PARAFAC2, other losses and `weights`.
#' @return A list of class `rankfold_selection` with the recommended `rank`, its
#'   `fit`, all the `fits`, the `reason` as text, `ran_out` (whether a rank outside
#'   the range may be the answer), and a `table` of:
#'   * `error`: the relative error;
#'   * `held_out`: the same in cells that were held out, by 5-fold cross-validation, each
#'     divided by its noise scale. For
#'     counts it is their deviance over that of the mean count. A sparse tensor of
#'     more than 3e7 cells with absent zeros has a fifth of its counted events held
#'     out; under the other losses it has `NA`, and the halves must agree instead;
#'   * `leftover`: the norm of the best component of the residuals, over the
#'     maximum that white noise would give. It is `NA` for so large a tensor;
#'   * `consistency`: see [cp_consistency()];
#'   * `agreement`: the median [cp_match()] of three random starts with the fit;
#'   * `split_half`: the congruence that every component reaches in every mode, in
#'     four of five splits; see [cp_split_half()]. A rank that is below 0.95 in the first two
#'     gets no further splits, and has the larger of those values;
#'   * `degenerate`;
#'   * `verdict`: `"supported"`, or the first test that failed: `"no better"`,
#'     `"degenerate"` or `"unstable"`.
#'
#'   If no rank is supported, `rank` is the lowest.
#' @examples
#' truth <- lapply(c(20, 15, 10), function(size) matrix(rnorm(size * 3), size))
#' choice <- cp_select(tensor_kruskal(truth) + rnorm(3000, sd = 0.3), 1:5)
#' choice
#' plot(choice)
#' @export
cp_select <- function(
  x,
  ranks = NULL,
  ...,
  model = NULL,
  mode = NULL,
  noise = "estimated",
  threads = getOption("rankfold.threads", 2),
  verbose = NULL
) {
  check_required(x)
  control <- new_control(threads, verbose)
  model <- model %||% if (is_ragged(x)) "parafac2" else "cp"
  solver <- get_named_solver(check_choice(model, "model", c("cp", "parafac2")))
  tensor <- solver$as_array(x)
  mode <- check_mode(mode %||% (solver$sample_mode(NULL) + length(solver$shifted_mode)), tensor)
  check_unshifted(mode, solver)
  plan <- create_selection_plan(solver, tensor, ranks, list(...))
  plan$settings$noise <- check_selection_noise(noise, missing(noise), model, tensor, plan$settings)
  solver$check_data(tensor, plan$settings, control)
  specification <- new_array_specification(model, tensor, plan$settings, mode, control)
  seed <- draw_seed()
  evaluation <- evaluate_ranks(specification, plan, seed, control)
  row <- choose_recommended_row(evaluation$table)
  fits <- evaluation$fits
  if (!is.null(get_noise_scales(fits[[row]]))) {
    settings <- replace(specification$settings, "rank", fits[[row]]$rank)
    fits[[row]] <- refit_cp_with_noise(fits[[row]], tensor, settings, seed, control)
    evaluation$table$error[row] <- fits[[row]]$error
  }
  fits <- lapply(fits, solver$label_fit, x)
  if (plan$settings$keep_data) {
    fits <- lapply(fits, replace, "data", list(x))
  }
  recommendation <- explain_recommendation(evaluation$table, fits[[row]], plan$min_rank, mode)
  structure(
    list(
      rank = evaluation$table$rank[row],
      fit = fits[[row]],
      table = evaluation$table,
      fits = fits,
      reason = recommendation$reason,
      ran_out = recommendation$ran_out
    ),
    class = "rankfold_selection"
  )
}

is_ragged <- function(x) !is_single_block(x) && length(unique(lapply(x, nrow))) > 1

# By default, the noise is estimated wherever it can be. PARAFAC2 has no such setting.
check_selection_noise <- function(noise, is_default, model, x, settings) {
  if (model != "cp") {
    if (!is_default) check_choice(noise, "noise", "equal")
    return(NULL)
  }
  has_obstacle <- !is.null(find_noise_obstacle(x, settings))
  check_noise(if (is_default && has_obstacle) "equal" else noise, x, settings)
}

check_ranks <- function(ranks) {
  if (!is_whole(ranks) || length(ranks) == 0) {
    abort_argument("ranks", "whole numbers", ranks)
  }
  vapply(sort(unique(as.vector(ranks))), check_count, 1L, "ranks", maximum = limits$rank)
}

# The `settings`, the initial `ranks`, the minimum rank that can be fitted (`min_rank`), that
# at which the noise is estimated (`noise_rank`), and the maximum to which the range may be extended
# (`max_rank`), which is NULL if `ranks` is given.
create_selection_plan <- function(solver, x, ranks, changes) {
  min_rank <- max(if (is_plain_list(changes[["known"]])) vapply(changes$known, NCOL, 1L), 1L)
  requested_ranks <- if (!is.null(ranks)) check_ranks(ranks)
  if (any(requested_ranks < min_rank)) {
    abort_argument(
      "ranks",
      paste("at least", min_rank, "to include the columns of `known`"),
      requested_ranks[1]
    )
  }
  settings <- check_selection_settings(solver, x, max(requested_ranks, min_rank), changes)
  max_rank <- max(min(max_default_rank, dim(x)[settings$orthogonal]), min_rank)
  initial_ranks <- seq(min_rank, min(min_rank + 5L, max_rank))
  ranks <- requested_ranks %||% initial_ranks
  settings$rank <- max(ranks)
  list(
    settings = settings,
    ranks = ranks,
    min_rank = min_rank,
    noise_rank = max(ranks, initial_ranks),
    max_rank = if (is.null(requested_ranks)) max_rank
  )
}

check_selection_settings <- function(solver, x, rank, changes) {
  arguments <- get_default_arguments(get(solver$name))
  allowed <- setdiff(names(arguments), c("fixed", "noise"))
  unknown <- setdiff(names(changes) %||% character(length(changes)), allowed)
  if (length(unknown) > 0) {
    abort(
      "argument", "`...` takes ", format_list(paste0("`", allowed, "`"), max_count = 16),
      ", by name; not `", unknown[1], "`."
    )
  }
  arguments[names(changes)] <- changes
  if (!is_string(arguments$init)) {
    abort_argument("init", "a string, since the ranks differ", arguments$init)
  }
  solver$check_settings(x, replace(arguments, "rank", rank))
}

#' @export
print.rankfold_selection <- function(x, ...) {
  writeLines(c(paste("Recommended rank:", x$rank), ""))
  table <- x$table
  table$consistency <- format_consistency(table$consistency)
  print(table[names(table) != "degenerate"], digits = 3, row.names = FALSE)
  writeLines(c("", strwrap(x$reason)))
  invisible(x)
}

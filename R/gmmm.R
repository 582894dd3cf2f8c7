#' Joint factorization of linked matrices and tensors
#'
#' Factorizes several blocks of data at once, and says for each component
#' whether every block uses it (*global*), some do (*local*) or one does
#' (*individual*). Blocks may have any order, share modes in any pattern, and
#' differ in family. A block's missing values are predicted from the others.
#'
#' This is the generalized multilinear mixed effects model. Block \eqn{k} has
#' the natural parameter \eqn{Z_k = \sum_r w_{kr} \, u_{1r} \circ u_{2r} \circ
#' \cdots} over its modes, plus its effects: main effects, those of
#' `covariates`, and known offsets. [gmmm_block()] lists the families.
#'
#' There are two ways to fit it. The default, `lambda = NULL`, is Bayesian and needs no
#' tuning. A number for `lambda` gives the *penalized likelihood* (the paper's equation
#' 8): the blocks' deviance plus `lambda` times a norm of the factors. A larger `lambda` leaves
#' fewer components, in fewer blocks.
#'
#' **With `lambda = NULL`** each factor row has a normal prior and a normal
#' posterior. Components are added from the residuals, rotated so that each block
#' needs few of them, and kept only where they raise the evidence: the variational
#' bound, corrected to second order for its independence of the modes.
#'
#' * **Units.** Each Gaussian feature is fitted in its own standard deviations, so
#'   its units and origin do not matter. Features with under 30 values, and under
#'   half the samples', use a pooled standard deviation. A well-observed feature that
#'   is constant is predicted as it is.
#' * **Noise.** A cell's variance is its feature's times its sample's, each shrunk
#'   towards the others'; see [gmmm_noise()]. Beyond four standard deviations a
#'   Gaussian cell's loss grows only with its logarithm, unless the block is mostly
#'   zeros. Counts are negative binomial, with an overdispersion for each feature,
#'   and no mean exceeds twice the block's largest count.
#' * **Missing cells.** In a wide Gaussian block with few missing cells, the
#'   posterior covariances of rows are those of uniform missingness, so the fit is as
#'   fast as a complete one. So are those of a sparse block of 300,000 or more Gaussian, ordinal or
#'   binomial cells, unless its rows are short or there is a `penalty`.
#' * **Levels.** A sample's overall level is a component, which other blocks can
#'   share. It is a main effect where it is a library size: in counts, and where a
#'   Gaussian block alone among its neighbours is shifted as a whole. It is one too
#'   in a block such as ratings, whose features are shared or sparsely observed.
#' * **Latent classes.** If all blocks are binary or categorical tables without covariates, of up to
#'   500 features in all, the samples' prior may instead be `rank + 1` points, as for diagnostic
#'   tests. The BIC decides, and the scores are then the posterior means under that prior.
#' * **Sharing.** Components of different blocks may be correlated without being
#'   shared, and then help to predict each other. A block is independent of the
#'   rest unless its own scores depend on another block's, at level 0.01 of a
#'   permutation test that allows for autocorrelation in the order of its rows.
#'
#' **With a number**, the fit minimises the penalized likelihood loss on the data as given:
#' \deqn{\sum_k \sum_{\mathrm{observed}} [F_k(z) - x z + F_k^*(x)] +
#'   \sum_i \lambda_i P_i(U_i),}
#' where \eqn{F} is \eqn{z^2 / 2}, \eqn{e^z} or \eqn{n \log(1 + e^z)}, and
#' \eqn{P} is \eqn{\|U\|^2 / 2}, or \eqn{\|U\|_1} for the lasso. A block's
#' weights are the product of its auxiliary modes, which have length 1; their
#' penalty sets unused weights to 0. Main effects have a ridge of 0.05, or of 1
#' in a block that has under a quarter of its cells.
#'
#' @inheritParams cp_als
#' @param blocks A named list of [gmmm_block()]s or of plain data. Plain data has
#'   its families chosen, and shares its first mode. Blocks are joined by label, or by
#'   id column, and a level absent from a block is missing there. Tables that share
#'   only their column names are joined on those. A `MultiAssayExperiment` is also
#'   accepted; see [rankfold_data].
#' @param rank Whole number: the maximum number of components. `NULL` sets no limit. If the limit
#'   is reached, a block drops a weight that has under 1% of its signal and is weaker than an
#'   omitted component.
#' @param covariates Data frame of numbers and factors, such as age and batch, with
#'   a row for each sample: matched by id or row name where the samples have labels, and
#'   else by position. Each feature gets a coefficient for each, beside the
#'   components. They may not hold `NA`.
#' @param lambda `NULL`; a number, or one for each column of `incidence`; or
#'   `"cv"`, which picks one number by five-fold cross-validation on cells.
#' @param penalty Strings, one for all modes, or named by mode or block:
#'   `"ridge"`, `"lasso"` for sparse loadings, or `"nonneg"`. With `lambda = NULL`, also
#'   `"unimodal"`, `"orthogonal"` or `"smooth"`; see [rankfold_constraints].
#' @param incidence Matrix of 0 and 1, blocks by modes. A block's ones go to its
#'   dimensions as its `modes` say, or else in order, and surplus ones are its
#'   auxiliary modes. By default each block has two auxiliary modes.
#' @param solver String, for the penalized likelihood: `"lbfgs"`, `"cg"`, or `"auto"` for
#'   alternating Newton steps, which are faster.
#' @param init `"auto"`, `"random"`, an earlier fit, or a list with a factor
#'   matrix for each mode. From the last two, no components are added. The
#'   first start from `"auto"` is the same for every seed; further `starts` differ.
#' @param tol Number: the relative change in the objective at which to stop. By
#'   default it is 1e-9 for the penalized likelihood, and otherwise 5e-6 a cell, which rises to
#'   5e-5 as the data grows from 2e6 to 2e7 cells; an observed cell of a sparse block counts as ten.
#' @return A list of class `rankfold_gmmm`; see [rankfold_fit] for its methods.
#'   * `factors`: a matrix per mode, by name, with the components in the order of
#'     what they explain. With `lambda = NULL` its columns have a mean square of
#'     about 1; otherwise they are those of the penalized fit. A level that no block
#'      observes has a row of `NA`.
#'   * `standard_errors`: with `lambda = NULL`, those of `factors`, given the other modes.
#'   * `weights`: blocks by components, exactly 0 where unused.
#'   * `components`: a data frame of each `component`'s `type` and `blocks`.
#'   * `incidence`: blocks by modes, the auxiliary ones included.
#'   * `blocks`: each block's modes, `family`, `intercept`, main `effects`, and the
#'     `coefficients` of the centred covariates. A Gaussian block's link is in the
#'     data's units; divide its loadings by its `scale` to compare features. A
#'     lognormal column's link is that of its logarithm. In a table that also has other
#'     families, these columns are `shift + scale * link`.
#'   * `explained`: the fraction of each block's deviance that the components explain.
#'   * `priors`: for each mode, the covariance of the components in its prior.
#'   * `classes`: the `scores` and the `proportions` of the latent classes, if there are any.
#'   * `lambda`, `cv`: the penalty used, and the table that chose it.
#'   * `trace`, `iterations`, `converged`: the objective after each sweep of the
#'     final phase, how many there were, and whether they met `tol`.
#' @references Generalized multi-linear mixed effects model for multi-block
#'   feature extraction (in Chinese), whose equation numbers are used here.
#' @seealso [predict.rankfold_gmmm()], [gmmm_variance()], [gmmm_noise()],
#'   [top_loadings()], [associate_scores()]
#' @examples
#' scores <- matrix(rnorm(300), 100)
#' block <- function(uses) {
#'   scores[, uses] %*% matrix(rnorm(40), 2) + rnorm(2000, sd = 0.3)
#' }
#' fit <- gmmm(list(a = block(c(1, 2)), b = block(c(1, 3))))
#' fit
#' fit$components
#' plot(fit)
#'
#' # A table of mixed types, with a covariate.
#' gmmm(iris[c(1:3, 5)], covariates = iris["Petal.Width"])
#' @export
gmmm <- function(
  blocks,
  rank = NULL,
  ...,
  covariates = NULL,
  lambda = NULL,
  penalty = "ridge",
  incidence = NULL,
  solver = "auto",
  init = "auto",
  starts = 1,
  max_iter = 2000,
  tol = NULL,
  threads = getOption("rankfold.threads", 2),
  verbose = NULL,
  keep_data = TRUE
) {
  check_dots(...)
  check_required(blocks)
  control <- new_control(threads, verbose)
  arguments <- mget(c("rank", names(get_default_arguments(gmmm))), environment())
  specification <- check_gmmm_arguments(blocks, arguments)
  layout <- specification$x
  settings <- specification$settings
  seed <- draw_seed()
  cv <- if (identical(lambda, "cv")) cross_validate_lambda(specification, seed, control)
  fit_settings <- if (is.null(cv)) {
    settings
  } else {
    replace(settings, "lambda", cv$lambda[which.min(cv$deviance)])
  }
  fit_layout <- function(layout) fit_gmmm(layout, fit_settings, seed, control)
  result <- refit_with_sample_effects(fit_layout(layout), layout, fit_layout)
  result$fields <- interpolate_unobserved_levels(result$fields, layout)
  result$fields <- select_latent_classes(result$fields, layout$blocks, settings)
  result$fields$cv <- cv
  settings["tol"] <- list(tol)
  new_fit("gmmm", result$fields, result, settings, blocks)
}

# Returns the layout of the blocks as `x`, and the `settings`.
check_gmmm_arguments <- function(blocks, arguments) {
  is_penalized <- !is.null(arguments$lambda)
  layout <- link_blocks(as_blocks(blocks, penalized = is_penalized), arguments$incidence)
  layout$covariates <- link_covariates(arguments$covariates, layout)
  tol <- arguments$tol %||% if (is_penalized) 1e-9 else choose_gmmm_tolerance(layout$blocks)
  settings <- c(
    list(
      rank = if (!is.null(arguments$rank)) {
        check_count(arguments$rank, "rank", maximum = limits$rank)
      },
      covariates = arguments$covariates,
      lambda = check_lambda(arguments$lambda, layout),
      penalty = check_penalty(arguments$penalty, names(layout$modes), layout$blocks),
      incidence = arguments$incidence,
      solver = check_choice(arguments$solver, "solver", c("auto", "lbfgs", "cg"))
    ),
    check_common_settings(arguments$starts, arguments$max_iter, tol, arguments$keep_data)
  )
  if (settings$solver != "auto" && (!is_penalized || any(settings$penalty != "ridge"))) {
    abort(
      "argument", "`solver = ", quote_text(settings$solver),
      "` requires a `lambda` and `penalty = \"ridge\"`, but `lambda` is ",
      format_value(settings$lambda), " and `penalty` is ",
      format_strings(unique(settings$penalty)), "."
    )
  }
  layout <- add_shape_constraints(layout, settings)
  settings$init <- check_gmmm_init(arguments$init, layout, settings)
  list(x = layout, settings = settings)
}

# If `start` is given, it replaces the starts that `settings` specifies.
fit_gmmm <- function(layout, settings, seed, control, start = NULL) {
  problem <- with_gmmm_options(build_gmmm_problem(layout, settings, control), settings)
  solver <- get_named_solver("gmmm")
  search <- if (is.null(start)) {
    search_gmmm_subsample(problem, layout, settings, control) %||%
      new_search(solver$create_starts(problem, settings, seed, control))
  } else {
    new_search(list(start))
  }
  best <- finish_search(search, solver, problem, control)
  c(best, list(fields = build_gmmm_fields(best, problem, layout, settings, control)))
}

with_gmmm_options <- function(problem, settings) {
  problem$options <- list(
    criterion = get_gmmm_criterion(settings$lambda),
    solver = settings$solver,
    method = paste(sort(unique(vapply(problem$blocks, get_block_method, ""))), collapse = ", "),
    rank = compute_max_gmmm_rank(problem, settings$rank),
    max_iter = settings$max_iter,
    tol = settings$tol,
    trial_tol = gmmm_precision_options$trial_factor * problem$tolerance,
    summarizes = TRUE
  )
  problem
}

# How the core forms the Gram matrices of a block's rows.
get_block_method <- function(block) {
  if (block$pooled) "pooled" else if (is.null(block[["mask"]])) "weighted" else "masked"
}

advance_gmmm_states <- function(states, problem, control) {
  lapply(states, function(start) {
    options <- c(problem$options, list(seed = start$seed, start = start$phase))
    run_on_used_rows(problem, start$state, function(problem, state) {
      with_core_errors(core_fit_gmmm(problem, state, options, control), "blocks")
    })
  })
}

get_gmmm_criterion <- function(lambda) if (is.null(lambda)) "evidence" else "penalized_likelihood"

# The maximum component count. Without a `rank`, only the package's limits bound it.
compute_max_gmmm_rank <- function(problem, rank) {
  # Each row has its own Gram matrix in a block that is not pooled, and in a constrained mode whose
  # noise varies by row.
  has_constraint <- vapply(problem$modes, is_constrained, NA)
  row_count <- max(1, unlist(lapply(problem$blocks, function(block) {
    has_varying_noise <- vapply(block$noise$modes, `[[`, NA, "varies_by_level")
    block$cells$dim[!block$pooled | has_varying_noise & has_constraint[block$modes]]
  })))
  orthogonal_modes <- Filter(function(mode) isTRUE(mode$shape$orthogonal), problem$modes)
  max_rank <- min(limits$rank, vapply(orthogonal_modes, `[[`, 1, "size"))
  if (is.null(rank)) {
    return(min(max_rank, floor(sqrt(2 * limits$work_cells / row_count))))
  }
  check_cell_count(
    row_count * count_working_columns(rank), limits$work_cells,
    paste0("A working array at `rank` = ", rank)
  )
  min(rank, max_rank)
}

check_lambda <- function(lambda, layout) {
  if (is.null(lambda) || identical(lambda, "cv")) {
    return(lambda)
  }
  mode_count <- ncol(layout$incidence)
  if (!is_finite_numeric(lambda, c(1, mode_count)) || any(lambda < 0)) {
    expected <- paste0(
      "NULL, \"cv\", or numbers of at least 0: one, or one for each of the ", mode_count,
      " modes in `incidence`"
    )
    abort_argument("lambda", expected, lambda)
  }
  stats::setNames(as.double(lambda), names(lambda))
}

check_penalty <- function(penalty, modes, blocks) {
  if (is.list(penalty) && all(vapply(penalty, is_string, NA))) {
    penalty <- unlist(penalty)
  }
  if (
    !is.character(penalty) || (is.null(names(penalty)) && !length(penalty) %in% c(1, length(modes)))
  ) {
    abort_argument("penalty", "one string, or strings named by mode", penalty)
  }
  for (name in penalty) {
    check_choice(name, "penalty", penalty_names)
  }
  mode_indices <- if (is.null(names(penalty))) {
    seq_along(modes)
  } else {
    vapply(names(penalty), check_modes, 1L, "names(penalty)", modes, blocks, single = TRUE)
  }
  stats::setNames(replace(rep("ridge", length(modes)), mode_indices, penalty), modes)
}

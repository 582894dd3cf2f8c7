#' Split a table, a time series or a video into a low-rank part and outliers
#'
#' Robust probabilistic matrix tri-factorization. A table's regular pattern, or
#' a video's background, goes to the low-rank part \eqn{U S V^T}; gross
#' errors and moving objects are flagged.
#'
#' @section The default model:
#' The data is a set of *records* (cases, days, frames) that each have a value of
#' every *variable* (columns, hours, pixels). Each variable is standardized by its
#' median and a robust scale, so its units never matter. A cell is one of:
#' * regular: its variable's centre, plus its record's scores times its
#'   variable's loadings, plus noise. The noise is Student's \eqn{t_{15}}, with a
#'   scale for each variable. Where values lie on a grid, the scale is at least
#'   half a step, so rounding is never taken for outliers.
#' * an outlier, drawn from a wide distribution that is independent of the record.
#'   Each record has its own outlier probability.
#'
#' It is fitted by variational Bayes, and every cell is classified as if it had been
#' left out. Components are added, and then dropped, while the bound on the
#' evidence rises by a threshold: 0.0035 a cell, or 0.01 (2% of the noise's variance)
#' where ever weaker ones remain, as in a video. In large data that
#' search runs on a sample of the rows and columns. The centres count towards the
#' rank, unless the loadings can represent them.
#'
#' A matrix's records are its longer mode, unless that mode's slices differ so
#' much in location or scale that they must be the variables. Where that gives the columns,
#' but the columns differ in their noise or are skewed, the matrix is fitted both ways, and
#' the evidence decides. So is a tiny, nearly square one.
#'
#' @section Skewed variables:
#' With `transform = "auto"`, a positive variable of a matrix or a table is fitted on the log
#' scale if that is more likely, by the criterion with which [gmmm()] chooses a family. The
#' Laplace model and arrays of frames are never transformed, and a stream keeps the choice of its
#' first fit.
#'
#' [fitted()], [residuals()] and [predict()] are in the data's units. The fitted value of a log
#' variable is its lognormal mean, which exceeds the exponential of `u %*% s %*% t(v)`, and the
#' residual is the data minus that. A value of 0 or less in such a variable is an outlier.
#'
#' @section The Laplace model:
#' A `lambda`, `lambda_u`, `lambda_s`, `lambda_v`, `eps`, `method = "em"` or `init = "random"`
#' selects the paper's model: \eqn{D = U S V^T + E} with Laplace errors and Gaussian
#' priors. All cells then share one unit, and the fit minimises
#' \deqn{\sum |D - U S V^T| + \frac{\lambda}{2} (\lambda_u \|U\|^2 +
#'   \lambda_s \|S\|^2 + \lambda_v \|V\|^2).}
#' The absolute value is smoothed to \eqn{r^2 / (2 \epsilon) + \epsilon / 2} for
#' \eqn{|r| < \epsilon}. At its best scales the penalty is
#' \eqn{1.5 g \sum \sigma^{2/3}} over the singular values of the low-rank part,
#' with \eqn{g = \lambda (\lambda_u \lambda_s \lambda_v)^{1/3}}, so it removes
#' the components that noise alone would give.
#'
#' Without a `lambda`, the default fit gives the rank and the start, and
#' \eqn{\lambda = c (\sqrt m + \sqrt n)^{4/3} (s f)^{1/3}}, where \eqn{s} is the
#' median absolute deviation after removing row and column medians, \eqn{f} is
#' the observed fraction, and \eqn{c} is from 0.15 to 0.5, by the noise and the rank.
#'
#' * `"auto"` starts by ADMM and finishes by EM, rebalancing by an SVD.
#' * `"em"` is the paper's Algorithm 1: it updates \eqn{V}, \eqn{U} and a full
#'   \eqn{S}, weighting each cell by \eqn{1 / \max(|r|, \epsilon)} before each
#'   step, until \eqn{U S V^T} changes by less than `tol`. With
#'   `init = "random"` it starts as the paper does.
#' * `"vb"` is variational Bayes, from the result of `"auto"`. Its error scale
#'   is set so that intervals keep their coverage however gross the outliers.
#'
#' @inheritParams cp_als
#' @param x A numeric matrix or data frame, or an array whose last dimension is
#'   frames: height by width by frames, or height by width by colour by frames.
#'   `NA` means missing.
#' @param rank Whole number: the maximum rank of the low-rank part. `NULL`
#'   chooses.
#' @param records String: `"rows"` or `"columns"`. `NULL` takes a data frame's
#'   rows and an array's frames (its columns), and chooses for a matrix.
#' @param transform String: `"auto"` chooses between the identity and the logarithm for each
#'   variable, and `"none"` fits the data as it is.
#' @param lambda Number: the strength of the Laplace model's penalty. `NULL` fits the
#'   default model.
#' @param lambda_u,lambda_s,lambda_v Positive numbers: each factor's weight in it.
#' @param method String: `"auto"`, `"em"`, or `"vb"`, which adds `sd`.
#' @param eps Positive number: the smoothing, in the data's units. With `NULL`
#'   it follows the median absolute residual down, except from the paper's
#'   random start, where it is \eqn{10^{-6} s}.
#' @param tol Number: the change at which to stop. For the default model it is
#'   that of the bound for each cell (2e-3). For the Laplace model it is relative, in
#'   the objective without its outliers (5e-4) or, for `"em"`, in \eqn{U S V^T}
#'   (1e-6). With 0 the final phase runs exactly `max_iter` sweeps.
#' @param init `"auto"`, `"random"`, an earlier fit, or a list of the matrices
#'   `u`, `s` and `v`. No component is added to those.
#' @param each For a [chunked_tensor()]: a function that is called with the fit of each
#'   batch of frames, as to save its flags. Frames without labels get their numbers, and a
#'   batch that is all `NA` is skipped. The last fit is returned; see
#'   [update.rankfold_rpmtf()].
#' @return A list of class `rankfold_rpmtf`; see [rankfold_fit] for its methods.
#'   * `u`, `s`, `v`, `rank`: the low-rank part is `u %*% s %*% t(v)`, centres
#'     included, with a column for each frame. Components of a given `rank` that
#'     are not needed are zero. A row or column with no observed cell is `NA`.
#'     For the default model they are the principal components of the standardized
#'     variables, and a component that holds only the centres comes last.
#'   * `records`: `"rows"` or `"columns"`.
#'   * `transform`: `"identity"` or `"log"` for each variable. For a log variable, `u`, `s`,
#'     `v` and `noise` are on the log scale.
#'   * `noise`: for the default model, the scale of each variable's noise.
#'   * `sd`: for `"vb"`, each low-rank cell's posterior standard deviation.
#'   * `lambda`, `eps`: for the Laplace model, the values that were used.
#'   * `trace`, `iterations`, `converged`: the objective after each sweep of the
#'     final phase, how many there were, and whether they met `tol`. For a
#'     variational fit it is the negative bound, up to a constant.
#' @references Shi, J. and Chen, J. Robust probabilistic matrix
#'   tri-factorization (in Chinese).
#' @seealso [rpmtf_outliers()], [rpmtf_diagnostics()], [predict.rankfold_rpmtf()]
#' @examples
#' states <- state.x77
#' states["Ohio", "Life Exp"] <- 7.08
#' fit <- rpmtf(states)
#' fit
#' fitted(fit)["Ohio", "Life Exp"]
#' plot(fit)
#'
#' rpmtf(rock)$transform
#'
#' corrupted <- replace(volcano, sample(length(volcano), 400), 250)
#' plot(rpmtf(corrupted))
#' @export
rpmtf <- function(
  x,
  rank = NULL,
  ...,
  records = NULL,
  transform = "auto",
  lambda = NULL,
  lambda_u = 1,
  lambda_s = 1,
  lambda_v = 1,
  method = "auto",
  eps = NULL,
  init = "auto",
  starts = 1,
  max_iter = 200,
  tol = NULL,
  threads = getOption("rankfold.threads", 2),
  verbose = NULL,
  keep_data = TRUE,
  each = NULL
) {
  check_dots(...)
  check_required(x)
  control <- new_control(threads, verbose)
  if (is_chunked(x)) {
    arguments <- mget(setdiff(names(get_default_arguments(rpmtf)), "each"), environment())
    return(fit_chunked_rpmtf(check_chunked(x, "x"), c(list(rank = rank), arguments), each, control))
  }
  if (!is.null(each)) {
    abort(
      "argument",
      "`each` must be NULL unless `x` is a `chunked_tensor()`, not ",
      format_value(each),
      "."
    )
  }
  input <- read_data(x)
  tensor <- as_dense(input$x)
  settings <- c(
    list(
      rank = if (!is.null(rank)) check_count(rank, "rank", maximum = limits$rank),
      records = if (!is.null(records)) check_choice(records, "records", record_orientations),
      transform = check_choice(transform, "transform", c("auto", "none")),
      lambda = if (!is.null(lambda)) check_number(lambda, "lambda"),
      lambda_u = check_number(lambda_u, "lambda_u", positive = TRUE),
      lambda_s = check_number(lambda_s, "lambda_s", positive = TRUE),
      lambda_v = check_number(lambda_v, "lambda_v", positive = TRUE),
      method = check_choice(method, "method", c("auto", "em", "vb")),
      eps = if (!is.null(eps)) check_number(eps, "eps", positive = TRUE)
    ),
    check_common_settings(starts, max_iter, tol %||% 0, keep_data)
  )
  settings$init <- check_rpmtf_init(init, tensor, settings)
  if (is.null(tol)) {
    settings$tol <- get_default_rpmtf_tol(settings)
  }
  check_rpmtf_work(tensor, settings)
  summary <- summarize_tensor(tensor, "x", control)
  mode <- get_given_record_mode(x, tensor, settings)
  best <- with_core_errors(
    if (is_laplace_model(settings)) {
      mode <- mode %||% propose_record_modes(tensor, control)[1]
      fit_laplace_model(tensor, summary, mode, settings, control)
    } else if (is.null(mode)) {
      fit_best_orientation(tensor, settings, control)
    } else {
      fit_transformed_mixture(tensor, mode, settings, control)
    },
    "x"
  )
  settings["tol"] <- list(tol)
  fields <- build_rpmtf_fields(best, tensor, summary, settings, control)
  new_fit("rpmtf", fields, best, settings, x, input$schema)
}

get_default_rpmtf_tol <- function(settings) {
  if (!is_laplace_model(settings)) {
    return(default_mixture_stopping$tol)
  }
  if (settings$method == "em") 1e-6 else 5e-4
}

is_laplace_model <- function(settings) {
  length(c(settings[["lambda"]], settings$eps)) > 0 ||
    any(c(settings$lambda_u, settings$lambda_s, settings$lambda_v) != 1) ||
    settings$method == "em" ||
    identical(settings$init, "random")
}

# NULL if the rank is unbounded.
get_max_rpmtf_rank <- function(settings) {
  if (is.list(settings$init)) ncol(settings$init$u) else settings$rank
}

check_rpmtf_work <- function(x, settings) {
  rank <- get_max_rpmtf_rank(settings)
  max_length <- max(get_frame_matrix_dim(dim(x)))
  check_cell_count(
    max(length(x), max_length * count_working_columns(rank), if (settings$method == "em") rank^4),
    limits$work_cells,
    paste0("A working array for `x`", if (!is.null(rank)) " at `rank` = ", rank)
  )
}

check_rpmtf_init <- function(init, x, settings) {
  if (inherits(init, "rankfold_rpmtf")) {
    init <- check_fit(init, "init")
  }
  if (!is_plain_list(init)) {
    init <- check_choice(init, "init", c("auto", "random"))
    if (init == "random" && is.null(settings$rank)) {
      abort("argument", "`init = \"random\"` requires `rank` to be a whole number, not NULL.")
    }
    return(init)
  }
  rank <- settings$rank %||% ncol(check_matrix(init[["u"]], "init$u", allow_missing = TRUE))
  dims <- get_frame_matrix_dim(dim(x))
  labels <- get_frame_labels(x)
  factors <- Map(
    function(name, row_count, labels) {
      factor <- check_factor_matrix(init[[name]], row_count, labels, rank, paste0("init$", name))
      replace_na_with_zero(factor)
    },
    c(u = "u", s = "s", v = "v"),
    c(dims[1], rank, dims[2]),
    list(labels$rows, NULL, labels$columns)
  )
  if (inherits(init, "rankfold_rpmtf")) {
    # A continued fit keeps the choices that were made from the data.
    attr(factors, "records") <- init$records
    attr(factors, "mixture") <- if (!is.null(init$mixture)) align_mixture(init, labels)
    attr(factors, "relative_lambda") <- if (!is.null(init$lambda)) {
      init$lambda / init$robust_scale^(1 / 3)
    }
  }
  factors
}

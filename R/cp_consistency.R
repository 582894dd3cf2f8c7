#' Core consistency and outlying slices
#'
#' `cp_consistency()` is the core consistency diagnostic. It fits the Tucker core
#' \eqn{G} that goes with the model's factors, with the weights in the first
#' mode, and compares it with the superdiagonal core \eqn{T} that CP assumes:
#' \eqn{100 (1 - \|G - T\|^2 / R)}. It is near 100 for a model that suits the
#' data, and falls sharply at too high a rank. The model imputes missing cells.
#'
#' `cp_diagnostics()` finds outlying slices. A slice with a large residual does
#' not follow the model; one with a large leverage strongly influences it. Plot them with
#' `plot(fit, type = "diagnostics")`. New samples are tested against the fitted ones, so one with
#' a compound that the model lacks is flagged.
#'
#' The null distributions of both measures come from slices that were held out of five refits, in
#' consecutive folds, as in [rpmtf_diagnostics()]. Outliers do not count in them. A test at the
#' default `level` has little power with fewer than about 20 slices. A fit from [gmmm()] or of a
#' [chunked_tensor()], and a mode that is symmetric or has given columns, are not refitted: they use
#' the fitted slices' own measures, so new slices are flagged too often if those are few.
#'
#' @param fit A fit that stores its data, from [cp_als()] or [parafac2_als()], whose core is
#'   that of its aligned slices. `cp_diagnostics()` also takes [tucker_als()] and [gmmm()].
#' @param mode Numbers or strings: the modes whose slices are diagnosed. `NULL` is the
#'   first or, for PARAFAC2, the slices, which are its mode 3.
#' @param newdata New slices along `mode` to diagnose instead of the fitted ones, as
#'   for the fit's `predict()`.
#' @param level Number between 0 and 1: the probability that a regular slice is flagged.
#' @inheritParams cp_scores
#' @return `cp_consistency()` returns a percentage. `cp_diagnostics()` returns a
#'   data frame with each slice's `mode`, `index` and `label`; its `residual`, a
#'   root mean square; its `leverage`, from 0 to 1; whether it is `outlying`; and its
#'   `p.value`, which is then below `level`. For [gmmm()] the residual is the root mean
#'   deviance over all blocks, under each feature's fitted noise.
#' @references Bro, R. and Kiers, H. A. L. (2003). A new efficient method for
#'   determining the number of components in PARAFAC models. *Journal of
#'   Chemometrics*, 17, 274-286.
#' @examples
#' fit <- cp_als(iris3, 2)
#' cp_consistency(fit)
#' subset(cp_diagnostics(fit), outlying)
#' cp_diagnostics(fit, newdata = iris3[1:2, , ] + c(0, 3))
#' @export
cp_consistency <- function(fit) {
  check_required(fit)
  fit <- check_fit(fit, "fit", c("cp_als", "parafac2_als"))
  x <- get_solver(fit)$get_data(fit, "fit")
  check_cell_count(fit$rank^length(dim(x)), limits$core_cells, "The Tucker core of `fit`")
  compute_core_consistency(fit, x, new_control())
}

compute_core_consistency <- function(fit, x, control) {
  trilinear <- get_solver(fit)$as_trilinear(fit, x)
  fit <- trilinear$fit
  x <- trilinear$x
  scale <- 1 / max(fit$weights, 1e-300)
  fit$weights <- fit$weights * scale
  factors <- lapply(absorb_weights(fit), replace_na_with_zero)
  inverses <- lapply(factors, function(factor) t(compute_pseudo_inverse(factor)))
  has_missing_cells <- anyNA(get_stored_values(x)) || (is_sparse(x) && x$absent == "missing")
  core <- 0
  if (has_missing_cells) {
    # By linearity: the core of the model, plus that of the residuals at the observed cells.
    core <- core_expand_kruskal(Map(crossprod, inverses, factors), rep(1, fit$rank), control)
    if (has_absent_zeros(x)) {
      x <- as_dense(x)
    }
    model <- evaluate_at_stored_cells(x, factors, rep(1, fit$rank), control)
    x <- set_stored_values(x, replace_na_with_zero(get_stored_values(x) * scale - model))
    scale <- 1
  }
  core <- core + project_tensor(as_cells(x, scale), inverses, control)
  diagonal <- seq(1, length(core), length.out = fit$rank)
  core[diagonal] <- core[diagonal] - 1
  100 * (1 - sum(core^2) / fit$rank)
}

# The tensor times each basis along its mode, as a vector in array order.
project_tensor <- function(cells, bases, control) {
  rank <- ncol(bases[[1]])
  if (is.null(cells$positions)) {
    return(core_compress(cells, bases, rep(rank, length(bases)), control)$core)
  }
  combinations <- as.matrix(expand.grid(rep(list(seq_len(rank)), length(bases) - 1)))
  batches <- split(seq_len(nrow(combinations)), (seq_len(nrow(combinations)) - 1) %/% 128)
  unlist(
    lapply(batches, function(batch) {
      columns <- Map(
        function(basis, index) basis[, combinations[batch, index], drop = FALSE],
        bases[-1],
        seq_along(bases[-1])
      )
      crossprod(bases[[1]], core_compute_mttkrp(cells, c(bases[1], columns), 1, control))
    }),
    use.names = FALSE
  )
}

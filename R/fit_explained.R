# The fraction of the data's variation that each component explains.

# A matrix with a column for each component, and a row for each linked block, for each of Tucker's
# modes, or else one row.
get_explained_fractions <- function(fit) {
  fractions <- get_solver(fit)$explained_fractions(fit)
  colnames(fractions) <- get_fit_component_names(fit)
  fractions
}

# Each component's explained fraction, for the axis titles of a mode's scores.
get_mode_fractions <- function(fit, mode) {
  fractions <- get_explained_fractions(fit)
  get_mode_rows <- get_solver(fit)$get_mode_rows %||% function(fit, mode) 1
  colMeans(fractions[get_mode_rows(fit, mode), , drop = FALSE])
}

# Divides `total` in proportion to the squared `magnitudes`, so that the parts sum to it even if the
# components are correlated.
divide_by_squares <- function(magnitudes, total = 1) {
  squares <- (magnitudes / max(abs(magnitudes), 1e-300))^2
  total * squares / max(sum(squares), 1)
}

get_total_explained <- function(fit) max(1 - fit$error^2, 0)

compute_cp_fractions <- function(fit) {
  magnitudes <- fit$weights * sqrt(1 - (fit[["in_missing"]] %||% 0))
  rbind(data = divide_by_squares(magnitudes, get_total_explained(fit)))
}

compute_tucker_fractions <- function(fit) {
  squares <- get_total_explained(fit) * compute_core_fractions(fit)
  fractions <- lapply(seq_along(fit$rank), function(mode) {
    replace_na_with_zero(apply(squares, mode, sum)[seq_len(max(fit$rank))])
  })
  do.call(rbind, stats::setNames(fractions, names(get_titled_factors(fit))))
}

compute_rpmtf_fractions <- function(fit) {
  if (!is.null(fit$mixture)) {
    return(rbind(`low-rank part` = compute_mixture_fractions(fit)))
  }
  norms <- lapply(get_rpmtf_factors(fit), compute_column_norms)
  rbind(`low-rank part` = divide_by_squares(norms[[1]] * norms[[2]]))
}

#' Deviance explained by each component in each block
#'
#' The fraction of a block's deviance, beyond its effects, that a component
#' explains. For a Gaussian block that is its fraction of the variance, with each
#' feature in its own unit and outliers downweighted.
#'
#' The total that the components explain, `fit$explained`, is divided among them
#' in proportion to their mean squares on the scale of the link. So the fractions lie
#' between 0 and 1, and sum to the block's total, even if components are correlated.
#'
#' @param fit A fit from [gmmm()].
#' @return A matrix of blocks by components, exactly 0 where a block does not
#'   use a component.
#' @examples
#' fit <- gmmm(list(sepals = iris[1:2], petals = iris[3:4]))
#' gmmm_variance(fit)
#' @export
gmmm_variance <- function(fit) {
  check_required(fit)
  check_fit(fit, "fit", "gmmm")$explained_fractions
}

# Divides each block's `explained` fraction among its components, in proportion to their mean
# squares. `factors` are in the core's units, and each of `blocks` needs only `modes` and `rows`.
apportion_explained_deviance <- function(factors, weights, blocks, explained) {
  for (index in seq_along(blocks)) {
    block <- blocks[[index]]
    mean_squares <- Map(
      function(factor, rows) colMeans(replace_na_with_zero(factor[rows, , drop = FALSE])^2),
      factors[block$modes],
      block$rows
    )
    energies <- Reduce(`*`, mean_squares, (weights[index, ] / max(abs(weights[index, ]), 1e-300))^2)
    weights[index, ] <- explained[index] * energies / max(sum(energies), 1e-300)
  }
  weights
}

# How precisely a variational fit is computed. On large data the last sweeps move the parameters by
# a small fraction of their standard errors, and rounding errors average out.

gmmm_precision_options <- list(
  # The gain per cell at which a fit stops. It grows with the cells in this range.
  min_tolerance = 5e-6,
  cell_count_range = c(2e6, 2e7),
  # A sparse block with missing cells has many more parameters for each observed one.
  sparse_cell_weight = 10,
  # The tolerance of a trial in the search is this many times as large.
  trial_factor = 10,
  # A block has its losses in single precision from this many cells, if the tolerance is at least
  # this multiple of their rounding error.
  min_single_cell_count = 2e5,
  min_rounding_margin = 100
)

choose_gmmm_tolerance <- function(blocks) {
  options <- gmmm_precision_options
  cell_count <- sum(vapply(blocks, FUN.VALUE = 1, function(block) {
    x <- block$x
    if (is_sparse(x) && x$absent == "missing") {
      options$sparse_cell_weight * length(x$values)
    } else {
      prod(dim(x))
    }
  }))
  range <- options$cell_count_range
  options$min_tolerance * min(max(cell_count, range[1]), range[2]) / range[1]
}

# A cell's rounding error is about 1e-6 of its count, and is independent of the others'.
choose_block_precision <- function(block, settings) {
  options <- gmmm_precision_options
  rules <- block$noise$rules
  magnitude <- max(
    if (!all(rules$loss == "ordinal")) sqrt(block$squares / block$observed),
    rules$size,
    1
  )
  is_tolerated <- is.null(settings$lambda) &&
    block$observed >= options$min_single_cell_count &&
    settings$tol >= options$min_rounding_margin * 1e-6 * magnitude / sqrt(block$observed)
  block$noise$rules$is_single_precision <- is_tolerated &
    rules$loss %in% c("ordinal", "binomial", "negative_binomial")
  block
}

# Small operations on factor matrices.

compute_column_norms <- function(x) {
  max_magnitude <- max(abs(x), 0, na.rm = TRUE)
  if (max_magnitude == 0) {
    numeric(ncol(x))
  } else {
    max_magnitude * sqrt(colSums((x / max_magnitude)^2, na.rm = TRUE))
  }
}

scale_columns <- function(x, scales) x * rep.int(scales, rep.int(nrow(x), length(scales)))

normalize_columns <- function(x) {
  norms <- compute_column_norms(x)
  x / rep(replace(norms, norms == 0, 1), each = nrow(x))
}

# The sign of each column's largest entry.
get_column_signs <- function(x) {
  vapply(
    seq_len(ncol(x)),
    function(column) {
      if (isTRUE(x[which.max(abs(x[, column])), column] < 0)) -1 else 1
    },
    1
  )
}

replace_na_with_zero <- function(x) if (anyNA(x)) replace(x, is.na(x), 0) else x

compute_pseudo_inverse <- function(x) {
  decomposition <- svd(x)
  is_nonzero <- decomposition$d > max(dim(x)) * .Machine$double.eps * decomposition$d[1]
  decomposition$v[, is_nonzero, drop = FALSE] %*%
    (t(decomposition$u[, is_nonzero, drop = FALSE]) / decomposition$d[is_nonzero])
}

centre_columns <- function(x) x - rep(colMeans(x, na.rm = TRUE), each = nrow(x))

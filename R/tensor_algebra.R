#' Unfold a tensor into a matrix, and fold it back
#'
#' The mode-\eqn{n} unfolding has a row for each level of mode \eqn{n}. Along
#' its columns the other modes run in their order, the first fastest.
#'
#' @param x A numeric array.
#' @param m A numeric matrix.
#' @param mode Number or string: the mode that runs along the rows.
#' @param dim Whole numbers: the dimensions of the tensor.
#' @return `tensor_unfold()` returns a matrix, and `tensor_fold()` an array. The
#'   labels of `mode` are kept.
#' @references Kolda, T. G. and Bader, B. W. (2009). Tensor decompositions and
#'   applications. *SIAM Review*, 51, 455-500.
#' @examples
#' x <- array(1:24, c(3, 4, 2))
#' m <- tensor_unfold(x, 2)
#' identical(tensor_fold(m, 2, dim(x)), x)
#' @export
tensor_unfold <- function(x, mode) {
  check_required(x)
  check_required(mode)
  x <- as_dense(move_keys_to_row_names(x, "x", features = character()))
  mode <- check_mode(mode, x)
  dims <- dim(x)
  check_cell_count(prod(dims[-mode]), .Machine$integer.max, "A row of the unfolding of `x`")
  values <- swap_leading_modes(x, get_mode_stride(x, mode), dims[mode])
  dim(values) <- unname(c(dims[mode], prod(dims[-mode])))
  if (!is.null(dimnames(x)[[mode]])) {
    dimnames(values) <- c(dimnames(x)[mode], list(NULL))
  }
  values
}

#' @rdname tensor_unfold
#' @export
tensor_fold <- function(m, mode, dim) {
  check_required(m)
  check_required(mode)
  check_required(dim)
  m <- as_dense(m, "m")
  if (!is_whole(dim) || length(dim) < 2 || any(dim < 0 | dim > .Machine$integer.max)) {
    abort_argument("dim", "two or more whole numbers", dim)
  }
  mode <- check_selection(mode, "mode", length(dim), names(dim), single = TRUE)
  expected <- c(dim[[mode]], prod(dim[-mode]))
  if (!is.matrix(m) || any(dim(m) != expected)) {
    abort(
      "data", "`m` is ", format_dimensions(dim(m)), ", but `dim` and `mode` call for ",
      format_dimensions(expected), "."
    )
  }
  values <- swap_leading_modes(m, dim[[mode]], prod(dim[seq_len(mode - 1)]))
  dim(values) <- as.vector(dim)
  if (!is.null(rownames(m))) {
    dimnames(values) <- replace(vector("list", length(dim)), mode, list(rownames(m)))
  }
  values
}

# Reads `x` as a stack of `row_count` by `column_count` matrices, and transposes each.
swap_leading_modes <- function(x, row_count, column_count) {
  core_transpose_stack(x, row_count, column_count, new_control())
}

#' Products that build tensors
#'
#' * `tensor_outer()` is the outer product: cell \eqn{(i, j, k)} is
#'   \eqn{a_i b_j c_k}.
#' * `tensor_khatri_rao()` is the Kronecker product of matching columns, so the
#'   rows of its last matrix run fastest.
#' * `tensor_kruskal()` is the tensor that a CP model represents,
#'   \eqn{\sum_r w_r \, a_r \circ b_r \circ c_r}.
#'
#' @param ... Numeric vectors for `tensor_outer()`. For `tensor_khatri_rao()`,
#'   numeric matrices with equally many columns.
#' @param factors A list of two or more numeric matrices, with a column for each
#'   component.
#' @param weights Numbers, one for each component, or `NULL` for ones.
#' @return An array or, from `tensor_khatri_rao()`, a matrix. Names of vectors
#'   and row names of factors become dimension names.
#' @inherit tensor_unfold references
#' @examples
#' tensor_outer(1:2, 1:3, c(1, 10))
#'
#' a <- matrix(1:4, 2)
#' b <- matrix(1:6, 3)
#' x <- tensor_kruskal(list(a, b, a))
#' all.equal(tensor_unfold(x, 1), a %*% t(tensor_khatri_rao(a, b)))
#' @export
tensor_kruskal <- function(factors, weights = NULL) {
  check_required(factors)
  factors <- check_factors(factors, "factors", allow_missing = TRUE)
  if (length(factors) < 2) {
    abort_argument("factors", "a list of two or more matrices", factors)
  }
  rank <- ncol(factors[[1]])
  weights <- as_numbers(weights)
  if (!is.null(weights) && !is_finite_numeric(weights, rank)) {
    abort_argument(
      "weights", paste(format_count(rank, "finite number"), "(one for each column)"), weights
    )
  }
  check_no_overflow(factors, weights %||% 1, "The tensor of `factors`")
  build_kruskal_array(factors, weights %||% rep(1, rank), "The tensor of `factors`")
}

#' @rdname tensor_kruskal
#' @export
tensor_outer <- function(...) {
  vectors <- check_factors(list(...), "...", allow_missing = TRUE)
  if (length(vectors) < 2 || ncol(vectors[[1]]) != 1) {
    abort(
      "argument", "`...` must be two or more vectors, not ",
      format_count(length(vectors), "argument"),
      " with ", format_count(ncol(vectors[[1]]), "column"), "."
    )
  }
  check_no_overflow(vectors, 1, "The outer product of `...`")
  build_kruskal_array(vectors, 1, "The outer product of `...`")
}

#' @rdname tensor_kruskal
#' @export
tensor_khatri_rao <- function(...) {
  matrices <- check_factors(list(...), "...", allow_missing = TRUE)
  row_count <- prod(vapply(matrices, nrow, 1L))
  check_cell_count(row_count, .Machine$integer.max, "A column of the product of `...`")
  check_cell_count(row_count * ncol(matrices[[1]]), limits$result_cells, "The product of `...`")
  check_no_overflow(matrices, 1, "The product of `...`")
  product <- core_compute_khatri_rao(rev(matrices), row_count, new_control())
  if (!is.null(colnames(matrices[[1]]))) {
    colnames(product) <- colnames(matrices[[1]])
  }
  product
}

check_no_overflow <- function(factors, weights, subject) {
  bounds <- Reduce(`*`, lapply(factors, compute_column_norms), abs(weights))
  if (!is.finite(sum(bounds))) {
    abort("limit", subject, " would hold values past the largest number, about 1e308.")
  }
}

build_kruskal_array <- function(factors, weights, subject, hint = NULL) {
  dims <- unname(vapply(factors, nrow, 1L))
  check_cell_count(prod(dims), limits$result_cells, subject, hint)
  values <- core_expand_kruskal(factors, weights, new_control())
  dim(values) <- dims
  dimnames(values) <- drop_empty_dimnames(lapply(factors, rownames))
  values
}

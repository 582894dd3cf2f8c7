# The limits that `?rankfold` lists, and the checks that reject a job before it allocates.

limits <- list(
  rank = 2000,
  starts = 10000,
  threads = 256,
  order = 32,
  result_cells = 4e9,
  work_cells = 2e9,
  visited_cells = 2e9,
  largest_value = 1e300,
  smallest_value = 1e-290,
  rank_cells = 1000,
  core_cells = 1e7,
  cheap_zeros = 3e7
)

check_cell_count <- function(cell_count, limit, subject, hint = NULL) {
  if (cell_count > limit) {
    abort(
      "limit", subject, " would take ", format_number(cell_count), " cells, past the limit of ",
      format_number(limit), ".", hint
    )
  }
}

check_zero_traversal <- function(x, arg, reason) {
  if (has_absent_zeros(x)) {
    subject <- paste0("Visiting every absent zero of `", arg, "`, as ", reason, " must,")
    check_cell_count(prod(dim(x)), limits$visited_cells, subject)
  }
}

# The longer dimension of the core's most nearly square unfolding, and so of its working arrays.
get_unfolding_length <- function(dims) {
  row_counts <- cumprod(as.double(dims))[-length(dims)]
  min(pmax(row_counts, prod(dims) / row_counts))
}

# With `row_systems`, each row stores a packed Gram matrix and a right-hand side.
count_working_columns <- function(rank, row_systems = TRUE) {
  if (row_systems) rank * (rank + 3) / 2 else rank
}

check_working_memory <- function(x, rank, row_systems, arg = "x") {
  row_count <- if (is_sparse(x)) max(dim(x)) else get_unfolding_length(dim(x))
  subject <- paste0("A working array for `", arg, "` at `rank` = ", rank)
  check_cell_count(row_count * count_working_columns(rank, row_systems), limits$work_cells, subject)
}

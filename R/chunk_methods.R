# The operations that a fit's methods need on a chunked tensor. Each takes one pass.

# For each component, the sum of its `terms` over the observed cells.
sum_observed_over_chunks <- function(x, terms, control) {
  last_mode <- length(terms)
  by_slice <- list(last_terms = terms[[last_mode]])
  sum_chunks(x, sum_observed_in_chunk, list(terms = terms[-last_mode]), control, by_slice)$total
}

sum_observed_in_chunk <- function(chunk, terms, last_terms, control) {
  list(
    sums = list(
      total = core_sum_observed_terms(as_cells(chunk), c(terms, list(last_terms)), control)
    )
  )
}

# Edges between the levels of the modes in `pair`, with the same connected components as the
# observed cells.
find_chunk_links <- function(x, pair, control) {
  slices <- cbind(seq_len(utils::tail(dim(x), 1)))
  sum_chunks(x, find_links_in_chunk, list(pair = pair), control, list(slices = slices))$rows
}

# Every level is linked to the first cell of its group.
find_links_in_chunk <- function(chunk, pair, slices, control) {
  cells <- extract_observed_cells(chunk)$positions[, pair, drop = FALSE]
  group <- core_find_connected_components(cells, dim(chunk)[pair])[cells[, 1]]
  representatives <- cells[match(group, group), , drop = FALSE]
  links <- rbind(
    cbind(cells[, 1], representatives[, 2])[!duplicated(cells[, 1]), , drop = FALSE],
    cbind(representatives[, 1], cells[, 2])[!duplicated(cells[, 2]), , drop = FALSE]
  )
  if (pair[2] == length(dim(chunk))) {
    links[, 2] <- slices[links[, 2]]
  }
  list(rows = list(links))
}

# Adds up `sum_squares(chunk, model, mode, control)`, which has a value for each level of `mode`.
sum_chunk_slice_squares <- function(x, model, mode, sum_squares, control) {
  last_mode <- length(model$factors)
  by_slice <- list(last_factor = model$factors[[last_mode]])
  model$factors[[last_mode]] <- NULL
  arguments <- list(model = model, mode = mode, sum_squares = sum_squares)
  pass <- sum_chunks(x, sum_squares_in_chunk, arguments, control, by_slice)
  drop(pass[[if (mode == last_mode) "rows" else "total"]])
}

sum_squares_in_chunk <- function(chunk, model, mode, sum_squares, last_factor, control) {
  model$factors <- c(model$factors, list(last_factor))
  sums <- sum_squares(chunk, model, mode, control)
  is_last <- mode == length(model$factors)
  if (is_last) list(rows = list(cbind(sums))) else list(sums = list(total = sums))
}

# Scores new slices of the last mode. Returns their `rows` and scaling `steps`.
score_chunks <- function(fit, x, mode, control) {
  last_mode <- length(fit$factors)
  if (mode != last_mode) {
    abort(
      "argument", "`mode` is ", mode, ", but a chunked `newdata` has new slices of the last ",
      "mode: use `mode = ", last_mode, "`."
    )
  }
  fit$data <- NULL
  fit$factors[[last_mode]] <- fit$factors[[last_mode]][1, , drop = FALSE]
  list(
    rows = sum_chunks(x, score_slices_in_chunk, list(fit = fit), control)$rows,
    steps = fit$scaling
  )
}

score_slices_in_chunk <- function(chunk, fit, control) {
  list(rows = list(get_solver(fit)$score_samples(fit, chunk, length(fit$factors), control)$rows))
}

get_fit_chunks <- function(fit) {
  x <- check_chunked(fit$data, "fit$data")
  if (!identical(as.integer(dim(x)), get_cp_dim(fit))) {
    abort(
      "fit", "`fit$data` is ", format_dimensions(dim(x)), ", but `fit$factors` require ",
      format_dimensions(get_cp_dim(fit)), "."
    )
  }
  x
}

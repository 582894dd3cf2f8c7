# The core's input for fitting linked blocks.

build_gmmm_problem <- function(layout, settings, control) {
  variational <- is.null(settings$lambda)
  lambdas <- expand_mode_lambdas(settings$lambda %||% 1, layout)
  blocks <- Map(
    function(block, name) {
      arg <- paste0("blocks$", name)
      summarize_tensor(block$x, arg, control)
      block$lambdas <- lambdas[
        layout$incidence[name, ] == 1 & !names(lambdas) %in% names(layout$modes)
      ]
      # Damped steps would not reach a constraint's exact zeros.
      block$allows_sparse_pooling <- all(settings$penalty == "ridge")
      choose_block_precision(prepare_block(block, layout, variational, arg, control), settings)
    },
    layout$blocks,
    names(layout$blocks)
  )
  list(
    blocks = blocks,
    modes = build_core_modes(layout$modes, lambdas, settings$penalty),
    tolerance = choose_gmmm_tolerance(layout$blocks)
  )
}

build_core_modes <- function(modes, lambdas, penalty) {
  Map(
    function(mode, name) {
      # A unimodal column is also non-negative, so that the search finds a peak rather than a
      # trough.
      mode_penalty <- penalty[[name]]
      if (mode_penalty %in% shape_constraint_names) {
        mode_penalty <- if (mode_penalty == "unimodal") "nonneg" else "ridge"
      }
      list(
        size = mode$size,
        lambda = lambdas[[name]],
        penalty = mode_penalty,
        shape = mode[["shape"]]
      )
    },
    modes,
    names(modes)
  )
}

# Returns one lambda for each column of the incidence matrix.
expand_mode_lambdas <- function(lambda, layout) {
  mode_names <- colnames(layout$incidence)
  lambda <- lambda[order_by_name(names(lambda), mode_names, length(lambda))]
  stats::setNames(rep_len(pmin(as.double(lambda), 1e100), length(mode_names)), mode_names)
}

# Returns the levels of each mode that are passed to the core. Empty levels and constant features
# are excluded, since they would inflate the block's size and understate its components. So are
# those outside `block$subsample`.
find_active_levels <- function(x, block, control) {
  counts <- count_observed_per_level(x, control)
  counts[[block$features]][block$constants] <- 0
  for (position in seq_along(block[["subsample"]])) {
    counts[[position]][-block$subsample[[position]]] <- 0
  }
  lapply(counts, function(counts) if (any(counts > 0)) which(counts > 0) else seq_along(counts))
}

# Calls `run(problem, state)` on only the factor rows that some block uses, and fills the other rows
# of the result with zeros.
run_on_used_rows <- function(problem, state, run) {
  mode_sizes <- vapply(problem$modes, `[[`, 1, "size")
  rows <- unlist(lapply(problem$blocks, `[[`, "rows"), recursive = FALSE, use.names = FALSE)
  modes <- unlist(lapply(problem$blocks, `[[`, "modes"), use.names = FALSE)
  is_used <- Map(
    function(rows, size) tabulate(unlist(rows), size) > 0,
    split(rows, modes),
    mode_sizes
  )
  if (all(unlist(is_used, use.names = FALSE))) {
    return(run(problem, state))
  }
  map_rows <- function(state, transform_rows) {
    state$factors <- Map(transform_rows, state$factors, is_used)
    for (index in seq_along(problem$blocks)) {
      block <- problem$blocks[[index]]
      state$blocks[[index]]$effects <- Map(
        function(column, effect) {
          if (effect$position == 0) {
            return(column)
          }
          transform_rows(column, is_used[[block$modes[effect$position]]])
        },
        state$blocks[[index]]$effects,
        block$effects
      )
    }
    state
  }
  problem$modes <- Map(problem$modes, is_used, f = function(mode, is_used) {
    replace(
      mode,
      c("size", "shape"),
      list(sum(is_used), subset_shape_constraint(mode$shape, is_used))
    )
  })
  problem$blocks <- lapply(problem$blocks, function(block) {
    block$rows <- Map(function(rows, mask) cumsum(mask)[rows], block$rows, is_used[block$modes])
    block
  })
  subset_rows <- function(factor, is_used) factor[is_used, , drop = FALSE]
  result <- run(problem, map_rows(state, subset_rows))
  expand_rows <- function(factor, is_used) {
    replace(matrix(0, length(is_used), ncol(factor)), rep(is_used, ncol(factor)), factor)
  }
  result$state <- map_rows(result$state, expand_rows)
  if (length(result$standard_errors) > 0) {
    result$standard_errors <- Map(expand_rows, result$standard_errors, is_used)
  }
  result
}

# A large block whose rows need Gram matrices of their own is first searched on some of its levels.
# The search then goes on from that result, so the subsample changes the time and not the criterion.

gmmm_subsample_options <- list(
  # A block with this many cells is reduced to this fraction of them, recursively.
  min_cell_count = 1e6,
  fraction = 1 / 8
)

# Returns a search whose state has been fitted to subsamples of `problem`, or NULL.
search_gmmm_subsample <- function(problem, layout, settings, control) {
  is_large <- vapply(problem$blocks, can_subsample_block, NA)
  is_default <- identical(settings$init, "auto") && identical(settings$starts %||% 1L, 1L) &&
    is.null(settings$lambda) && all(settings$penalty == "ridge")
  if (!is_default || !any(is_large)) {
    return(NULL)
  }
  links <- vector("list", length(is_large))
  for (index in which(is_large)) {
    links[index] <- list(compute_marginal_links(problem$blocks[[index]], control))
    layout$blocks[[index]]$subsample <- choose_subsample(problem$blocks[[index]], links[[index]])
  }
  subproblem <- with_gmmm_options(build_gmmm_problem(layout, settings, control), settings)
  subproblem$stage <- "subsample"
  subproblem$options[c("tol", "summarizes")] <- list(subproblem$options$trial_tol, FALSE)
  search <- search_gmmm_subsample(subproblem, layout, settings, control) %||%
    new_search(create_gmmm_starts(subproblem, settings, 1L, control))
  search <- run_round(search, get_named_solver("gmmm"), subproblem, 1, control)
  start <- get_incumbent(search)
  start$state$blocks <- Map(
    extend_block_state, start$state$blocks, subproblem$blocks, problem$blocks, links
  )
  replace(search, "states", list(list(c(start, seed = 1L, phase = "extended"))))
}

# A sparse block with absent cells would lose more of its information than of its cost.
can_subsample_block <- function(block) {
  get_block_method(block) == "weighted" && !identical(block$cells$absent, "missing") &&
    prod(block$cells$dim) >= gmmm_subsample_options$min_cell_count
}

# For each mode of a block of counts or trials, the link of each level's mean. Otherwise NULL.
compute_marginal_links <- function(block, control) {
  rules <- block$noise$rules
  if (!all(rules$loss == rules$loss[1]) || !rules$loss[1] %in% c("negative_binomial", "binomial")) {
    return(NULL)
  }
  cells <- block$cells
  x <- if (is.null(cells$positions)) {
    array(cells$values, cells$dim)
  } else {
    new_sparse_tensor(cells$positions, cells$values, cells$dim, NULL, cells$absent)
  }
  lapply(seq_along(cells$dim), function(position) {
    means <- (cells$scale * sum_by_level(x, get_stored_values(x), position, control) + 0.5) /
      (prod(cells$dim[-position]) + 1)
    family_records[[rules$loss[1]]]$link(means, max(rules$size))
  })
}

# The levels of each mode. The longest modes shrink first. Features with `links` are the most
# frequent ones, and all other levels are spread evenly.
choose_subsample <- function(block, links) {
  dimensions <- block$cells$dim
  compute_excess <- function(max_count) {
    sum(log(pmin(max_count / dimensions, 1))) - log(gmmm_subsample_options$fraction)
  }
  max_count <- ceiling(stats::uniroot(compute_excess, c(1, max(dimensions)))$root)
  Map(block$active_levels, seq_along(dimensions), f = function(levels, position) {
    is_ranked <- position == block$transform$features && !is.null(links)
    indices <- if (is_ranked) {
      order(-links[[position]])
    } else {
      order(compute_golden_sequence(length(levels)))
    }
    levels[sort(utils::head(indices, max_count))]
  })
}

# Extends the `state` of the block `subsample` to the levels of `block`. New levels get the median
# noise, and main effects that differ from the others' as their marginal `links` do.
extend_block_state <- function(state, subsample, block, links) {
  kept <- Map(match, subsample$active_levels, block$active_levels)
  modes <- Map(state$noise, block$noise$modes, kept, f = function(fitted, mode, kept) {
    if (length(unique(block$noise$dispersions)) == 1) {
      mode$scales[] <- stats::median(fitted$scales)
    }
    mode$scales[kept] <- fitted$scales
    mode
  })
  state$noise <- replace(block$noise, "modes", list(modes))
  if (is.null(links)) state else extend_main_effects(state, block, kept, links)
}

# The effects are centred again, since the sweeps would take long to move their mean to the
# intercept.
extend_main_effects <- function(state, block, kept, links) {
  kinds <- get_effect_kinds(block$effects)
  for (index in which(kinds == "main")) {
    position <- block$effects[[index]]$position
    rows <- block$rows[[position]]
    old <- kept[[position]]
    fitted <- state$effect_weights[index] * state$effects[[index]][rows[old]]
    values <- replace(links[[position]] + mean(fitted - links[[position]][old]), old, fitted)
    centre <- mean(values) * any(kinds == "intercept")
    state$effect_weights[kinds == "intercept"] <- state$effect_weights[kinds == "intercept"] +
      centre
    if (!block$effects[[index]]$fixed_weight) {
      state$effect_weights[index] <- max(compute_root_mean_square(values - centre), 1e-3)
    }
    state$effects[[index]][rows] <- (values - centre) / state$effect_weights[index]
  }
  state
}

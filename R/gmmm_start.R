# Starting states for GMMM, and a fit as a state.

check_gmmm_init <- function(init, layout, settings) {
  if (!is_plain_list(init)) {
    init <- check_choice(init, "init", c("auto", "random"))
    if (init == "random" && is.null(settings$rank)) {
      abort("argument", "`init = \"random\"` requires `rank` to be a whole number, not NULL.")
    }
    return(init)
  }
  if (inherits(init, "rankfold_gmmm")) {
    init <- check_fit(init, "init")
  }
  modes <- names(layout$modes)
  if (!is_plain_list(init[["factors"]])) {
    init <- list(factors = init)
  }
  factors <- check_factors(init[["factors"]], "init", allow_missing = TRUE)
  if (length(factors) != length(modes)) {
    abort(
      "argument", "`init` must have a factor matrix for each of the modes ",
      format_list(quote_text(modes)), ", but has ", length(factors), "."
    )
  }
  factors <- factors[order_by_name(names(factors), modes, length(modes))]
  rank <- ncol(factors[[1]])
  max_rank <- settings$rank %||% limits$rank
  if (rank > max_rank) {
    abort("argument", "`init` has ", rank, " components, but `rank` allows at most ", max_rank, ".")
  }
  factors <- Map(
    function(factor, mode, name) {
      replace_na_with_zero(check_factor_matrix(
        factor,
        mode$size,
        mode$labels,
        rank,
        paste0("init$", name)
      ))
    },
    factors,
    layout$modes,
    modes
  )
  weights <- init[["weights"]] %||% matrix(1, length(layout$blocks), rank)
  has_same_blocks <- inherits(init, "rankfold_gmmm") &&
    identical(
      lapply(init$blocks, `[`, c("modes", "rows", "family", "offsets", "noise")),
      lapply(layout$blocks, `[`, c("modes", "rows", "family", "offsets", "noise"))
    )
  list(
    factors = factors,
    blocks = if (has_same_blocks) {
      Map(align_block_parameters, init$blocks, list(init$factors), list(layout))
    },
    weights = replace_na_with_zero(check_factor_matrix(
      weights,
      length(layout$blocks),
      names(layout$blocks),
      rank,
      "init$weights"
    ))
  )
}

# A fitted block's effects and noise, in the order of the data's labels.
align_block_parameters <- function(block, factors, layout) {
  for (position in seq_along(block$modes)) {
    mode <- layout$modes[[block$modes[position]]]
    labels <- rownames(factors[[block$modes[position]]])
    rows <- block$rows[[position]]
    if (block$offsets) {
      indices <- order_by_name(labels, mode$labels, length(block$effects[[position]]))
      block$effects[[position]] <- block$effects[[position]][indices]
    }
    if (length(block$dispersion) > 0) {
      indices <- order_by_name(labels[rows], mode$labels[rows], length(rows))
      block$dispersion[[position]]$scales <- block$dispersion[[position]]$scales[indices]
    }
  }
  # The covariates may have changed, and one sweep re-estimates their coefficients.
  replace(block, "coefficients", list(NULL))
}

create_gmmm_starts <- function(problem, settings, seed, control) {
  init <- settings$init
  seeds <- derive_seeds(seed, settings$starts %||% 1)
  # The first search has a fixed seed, so the same data always gives the same fit.
  if (identical(init, "auto")) {
    seeds[1] <- 1L
  }
  lapply(seq_along(seeds), function(index) {
    new_gmmm_start(
      problem,
      if (index == 1 || is.character(init)) init else "auto",
      settings,
      seeds[index]
    )
  })
}

# Its `phase` is a `Start` of `src/models/gmmm/fit.h`.
new_gmmm_start <- function(problem, init, settings, seed) {
  needs_search <- identical(init, "auto") || (identical(init, "random") && is.null(settings$lambda))
  list(
    kind = if (is.list(init)) "given" else if (init == "auto") "greedy" else "random",
    state = build_gmmm_state(problem, init, settings$rank, seed),
    seed = seed,
    phase = if (needs_search) "unsearched" else "given"
  )
}

build_gmmm_state <- function(problem, init, rank, seed) {
  state <- build_empty_gmmm_state(problem)
  if (identical(init, "random")) {
    seeds <- derive_seeds(seed, length(problem$modes))
    state$factors <- Map(
      function(mode, seed) {
        draws <- core_draw_uniform(mode$size, rank, seed)
        if (mode$penalty == "nonneg") abs(draws) else draws
      },
      problem$modes,
      seeds
    )
    state$weights <- matrix(
      vapply(problem$blocks, `[[`, 1, "effect_scale") / sqrt(rank),
      length(problem$blocks),
      rank
    )
  } else if (is.list(init)) {
    state[c("factors", "weights")] <- convert_to_core_components(init, problem)
    if (!is.null(init$blocks)) {
      state$blocks <- Map(build_block_state, problem$blocks, list(problem), init$blocks)
    }
  }
  state
}

# A fit's factors and weights in the core's units.
convert_to_core_components <- function(fit, problem) {
  units <- vapply(problem$blocks, function(block) block$transform$unit, 1)
  list(convert_loading_units(fit$factors, problem$blocks, `/`), fit$weights / units)
}

# The core's state of a block's effects and noise: initial values, or those of a `fitted` block.
build_block_state <- function(block, problem, fitted = NULL) {
  level_counts <- vapply(problem$modes[block$modes], `[[`, 1, "size")
  noise <- block$noise
  for (position in seq_along(fitted$dispersion)) {
    dispersion <- fitted$dispersion[[position]]
    scales <- dispersion$scales[block$active_levels[[position]]]
    noise$modes[[position]]$scales[!is.na(scales)] <- scales[!is.na(scales)]
    noise$modes[[position]][c("inverse_shape", "variance")] <- dispersion[c(
      "inverse_shape",
      "variance"
    )]
  }
  c(build_effect_state(block$effects, level_counts, fitted), list(noise = noise))
}

# The state that has effects and no components.
build_empty_gmmm_state <- function(problem) {
  list(
    factors = lapply(problem$modes, function(mode) matrix(0, mode$size, 0)),
    weights = matrix(0, length(problem$blocks), 0),
    blocks = lapply(problem$blocks, build_block_state, problem)
  )
}

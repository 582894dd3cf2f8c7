# The arguments of `cp_als()`, checked against the data.

# The default values of the settings of the fitting function `fitter`.
get_default_arguments <- function(fitter) {
  arguments <- formals(fitter)
  lapply(
    arguments[setdiff(names(arguments), c("x", "blocks", "rank", "...", "threads", "verbose"))],
    eval
  )
}

check_cp_settings <- function(x, arguments) {
  rank <- check_count(arguments$rank, "rank", maximum = limits$rank)
  settings <- list(
    rank = rank,
    loss = check_choice(arguments$loss, "loss", c("squares", "absolute", "poisson")),
    ridge = if (!is.null(arguments$ridge)) check_number(arguments$ridge, "ridge"),
    fixed = check_mode(arguments$fixed %||% integer(), x, "fixed", single = FALSE),
    weights = check_cell_weights(arguments$weights, x),
    accelerate = check_flag(arguments$accelerate, "accelerate")
  )
  if (length(settings$fixed) == length(dim(x))) {
    abort(
      "argument", "`fixed` lists all ", length(dim(x)), " modes of `x`; at least one must be free."
    )
  }
  settings["known"] <- list(check_known(arguments$known, x, settings))
  settings[constraint_names] <- check_constraints(arguments, x, rank)
  check_fixed_modes(settings, x)
  if (settings$loss == "poisson") {
    settings <- check_poisson_settings(settings, x)
  }
  settings$noise <- check_noise(arguments$noise, x, settings)
  settings$init <- check_cp_init(arguments$init, x, settings)
  c(
    settings,
    check_common_settings(arguments$starts, arguments$max_iter, arguments$tol, arguments$keep_data)
  )
}

check_fixed_modes <- function(settings, x) {
  has_known_columns <- seq_along(dim(x)) %in% which(lengths(settings$known) > 0)
  has_fixed_columns <- has_known_columns | seq_along(dim(x)) %in% settings$fixed
  has_conflict <- has_fixed_columns & settings$symmetric | has_known_columns & settings$orthogonal
  for (mode in which(has_conflict)) {
    abort(
      "argument",
      "`known` or `fixed` gives columns of ",
      get_mode_title(x, mode),
      ", so it cannot be `",
      if (settings$symmetric[mode]) "symmetric" else "orthogonal",
      "` too."
    )
  }
}

check_cell_weights <- function(weights, x) {
  if (is.null(weights)) {
    return(NULL)
  }
  weights <- move_keys_to_row_names(weights, "weights", as.character(colnames(x)))
  weights <- if (is_sparse(x)) as_tensor(weights, "weights") else as_dense(weights, "weights")
  if (!identical(unname(dim(weights)), unname(dim(x)))) {
    abort(
      "data",
      "`weights` is ",
      format_dimensions(dim(weights)),
      ", but `x` is ",
      format_dimensions(dim(x)),
      "."
    )
  }
  weights <- reorder_by_labels(weights, dimnames(x))
  if (is_sparse(weights) && (x$absent == "zero" || !identical(weights$positions, x$positions))) {
    weights <- as_dense(weights, "weights")
  }
  values <- get_stored_values(weights)
  if (min(values, 0, na.rm = TRUE) < 0 || max(values, 0, na.rm = TRUE) == Inf) {
    abort_cell(
      weights,
      which(values < 0 | is.infinite(values))[1],
      "weights",
      "weights must be finite and non-negative"
    )
  }
  weights
}

# A matrix or NULL for each mode, with rows in the order of the data's labels.
check_known <- function(known, x, settings) {
  if (is.null(known)) {
    return(NULL)
  }
  if (length(settings$fixed) > 0) {
    abort("argument", "Give `known` or `fixed`, not both: `known` can fix a whole mode.")
  }
  known <- match_factors_to_modes(known, get_mode_labels(x), "known")
  modes <- which(lengths(known) > 0)
  if (length(modes) == length(known)) {
    abort(
      "argument", "`known` has all ", length(known), " modes of `x`; at least one, such as the ",
      "samples, must be free."
    )
  }
  column_count <- ncol(known[[modes[1]]])
  if (column_count > settings$rank) {
    abort(
      "argument", "`known` has ", column_count, " columns, but `rank`, which counts them, is ",
      settings$rank, "."
    )
  }
  for (mode in modes) {
    arg <- paste0("known[[", mode, "]]")
    column_names <- colnames(known[[mode]])
    known[[mode]] <- check_factor_matrix(
      known[[mode]],
      dim(x)[mode],
      dimnames(x)[[mode]],
      column_count,
      arg
    )
    colnames(known[[mode]]) <- column_names
    zero_columns <- which(compute_column_norms(known[[mode]]) == 0)
    if (length(zero_columns) > 0) {
      abort(
        "argument", "Column ", zero_columns[1], " of `", arg,
        "` is all 0 or NA, but must have a nonzero value."
      )
    }
  }
  match_known_columns(known)
}

# Expands `factors` to a list with an element for every mode, as `labels` has. Elements are matched
# to modes by name or, if the lists are equally long, by position.
match_factors_to_modes <- function(factors, labels, arg) {
  is_present <- if (is_plain_list(factors)) !vapply(factors, is.null, NA)
  matrices <- if (any(is_present)) factors[is_present] else factors
  checked <- check_factors(matrices, arg, allow_missing = TRUE)
  if (any(lengths(checked) == 0) || ncol(checked[[1]]) > limits$rank) {
    abort_argument(arg, "matrices with at least 1 row, and 1 to 2,000 columns", factors)
  }
  titles <- get_mode_titles(names(labels), length(labels))
  modes <- match(names(factors) %||% NA, titles)
  if (anyNA(modes) || anyDuplicated(modes)) {
    modes <- seq_along(factors)
    if (length(factors) != length(labels)) {
      abort(
        "argument", "`", arg, "` must have an element for each of the ", length(labels),
        " modes, which may be NULL, or name its elements ", format_list(quote_text(titles), "or"),
        "."
      )
    }
  }
  replace(vector("list", length(labels)), modes[is_present], checked)
}

check_cp_init <- function(init, x, settings) {
  is_fit <- inherits(init, "rankfold_cp")
  if (is_fit) {
    init <- check_fit(init, "init")
    init <- absorb_weights(init, setdiff(seq_along(dim(x)), settings$fixed)[1])
  }
  if (!is_plain_list(init)) {
    if (length(settings$fixed) > 0) {
      abort(
        "argument", "`fixed` needs `init` to be a fit or a list of factor matrices, not ",
        format_value(init), "."
      )
    }
    return(check_choice(init, "init", c("auto", "random", "svd")))
  }
  if (length(init) != length(dim(x))) {
    abort(
      "argument", "`init` has ", length(init), " factor matrices, but `x` has ", length(dim(x)),
      " modes."
    )
  }
  init <- init[order_by_name(names(init), names(dimnames(x)), length(init))]
  if (is_fit) {
    init[setdiff(find_differing_mode(init, dim(x), get_mode_labels(x)), settings$fixed)] <- list(
      NULL
    )
  }
  if (all(lengths(init) == 0)) {
    abort(
      "argument",
      "`init` must have at least one factor matrix, but all its elements are empty."
    )
  }
  lapply(seq_along(init), function(mode) {
    if (mode %in% settings$fixed || !is.null(init[[mode]])) {
      arg <- paste0("init[[", mode, "]]")
      check_factor_matrix(init[[mode]], dim(x)[mode], dimnames(x)[[mode]], settings$rank, arg)
    }
  })
}

# Validation of a fit that the user passes in. The C++ core does not validate its input.

# Returns the fit in the current format. `constructors` names the accepted fitting functions.
check_fit <- function(fit, arg, constructors = NULL) {
  model <- if (is.list(fit)) get_solver(fit)
  if (is.null(model) || !model$name %in% (constructors %||% model$name)) {
    expected <- if (is.null(constructors)) "rankfold" else paste0("`", constructors, "()`")
    abort_argument(arg, paste("a fit from", format_list(expected, "or")), fit)
  }
  if (is_whole(fit[["format"]], 1) && fit$format > fit_format) {
    abort(
      "fit", "`", arg, "` was saved in format ", fit$format,
      " by a newer rankfold; update the package."
    )
  }
  fit <- migrate_fit(fit)
  rank_count <- if (model$name != "tucker_als") 1
  check_fields(fit, arg, list(
    format = require_condition(
      function(value) identical(value, fit_format),
      paste0(fit_format, "L, or an earlier format whose fields are valid")
    ),
    trace = require_numbers(),
    converged = require_flag(),
    status = require_choice(c("converged", "max_iter", "increased", "degenerate")),
    iterations = require_condition(
      function(value) is_whole(value, 1) && value == length(fit$trace),
      paste0(length(fit$trace), ", the length of `", arg, "$trace`")
    ),
    rank = require_condition(
      function(value) is_whole(value, rank_count),
      describe_vector(rank_count, "whole number")
    ),
    schema = allow_null(require_schema()),
    settings = require_list()
  ))
  # Without its class, each `$` skips the search for a method.
  model$check_fields(unclass(fit), arg)
  fit
}

get_stored_data <- function(fit, arg) {
  fit[["data"]] %||%
    abort("fit", "`", arg, "` does not hold its data. Fit it with `keep_data = TRUE`.")
}

# The data `x` of a fit, in the order of the fit's `labels` and with its `steps` of
# `tensor_scale()` applied.
as_fitted_data <- function(x, dimensions, labels, steps, arg) {
  path <- paste0(arg, "$data")
  x <- as_tensor(move_keys_to_row_names(x, path, get_feature_keys(labels)), path)
  if (!identical(as.integer(dim(x)), as.integer(dimensions))) {
    abort(
      "fit", "The data of `", arg, "` is ", format_dimensions(dim(x)), ", but its model is ",
      format_dimensions(dimensions), "."
    )
  }
  summarize_tensor(x, path, new_control(), allow_empty = TRUE)
  is_scaled <- !is.null(get_scaling(x))
  x <- reorder_by_labels(x, labels)
  if (is_scaled) x else apply_scaling(x, steps, 1)
}

require_schema <- function() require_strings(NULL, column_types)

# A matrix with a column for each component of `fit`.
require_factor <- function(fit, arg, row_count = NULL, allow_missing = TRUE) {
  require_matrix(row_count, fit$rank, paste0(arg, "$rank"), allow_missing)
}

# The rules for the constraints in `settings`. Earlier formats had only `nonneg` and `unimodal`.
create_constraint_rules <- function(order) {
  required <- require_flags(order)
  rules <- rep(list(allow_null(required)), length(constraint_names))
  names(rules) <- constraint_names
  rules$nonneg <- rules$unimodal <- required
  rules
}

check_cp_fields <- function(fit, arg) {
  order <- length(fit[["factors"]])
  check_fields(fit, arg, list(
    rank = require_numbers(1, "positive"),
    factors = require_list(require_factor(fit, arg), min_count = 2),
    weights = require_all(
      require_numbers(fit$rank, "non-negative"),
      require_condition(
        function(value) !anyNA(names(value)) && !anyDuplicated(c("", names(value))),
        "numbers without names, or with unique ones"
      )
    ),
    error = require_number(),
    observed = require_number(),
    scale = require_number("positive"),
    degenerate = require_flag(),
    diverging = require_indices(fit$rank),
    ridge = require_number("non-negative"),
    known = allow_null(require_indices(fit$rank)),
    in_missing = allow_null(require_numbers(fit$rank, c(0, 1))),
    deviance = allow_null(require_number()),
    lead_in = allow_null(require_numbers()),
    smoothing = allow_null(require_number("positive")),
    noise = allow_null(require_noise_scales(get_cp_dim(fit))),
    scaling = require_scaling(get_cp_dim(fit))
  ))
  check_fields(fit$settings, paste0(arg, "$settings"), c(create_constraint_rules(order), list(
    known = allow_null(require_list(count = order)),
    fixed = require_indices(order),
    loss = require_choice(c("squares", "absolute", "poisson"))
  )))
}

check_parafac2_fields <- function(fit, arg) {
  check_fields(fit, arg, list(
    rank = require_number("positive"),
    factors = require_all(require_list(require_factor(fit, arg), 2), require_names()),
    profiles = require_list(require_factor(fit, arg), nrow(fit$factors[[2]])),
    cross_product = require_square_matrix(fit$rank),
    weights = require_numbers(fit$rank, "non-negative"),
    error = require_number(),
    observed = require_number(),
    degenerate = require_flag(),
    diverging = require_indices(fit$rank),
    row_title = require_string(),
    was_array = require_flag(),
    scaling = require_scaling(describe_parafac2_array(fit)$size)
  ))
  check_fields(fit$settings, paste0(arg, "$settings"), create_constraint_rules(3))
}

check_tucker_fields <- function(fit, arg) {
  require_mode_factor <- function(mode) {
    require_matrix(NULL, fit$rank[[mode]], paste0(arg, "$rank[", mode, "]"))
  }
  check_fields(fit, arg, list(
    rank = require_numbers(NULL, "positive"),
    factors = require_list(lapply(seq_along(fit$rank), require_mode_factor), min_count = 2),
    core = require_array(as.integer(fit$rank)),
    error = require_number(),
    observed = require_number(),
    only_noise = require_flag(),
    scaling = require_scaling(get_cp_dim(fit))
  ))
  flag_count <- if (length(fit$settings[["nonneg"]]) == 1) 1 else length(fit$rank)
  check_fields(
    fit$settings, paste0(arg, "$settings"), list(nonneg = allow_null(require_flags(flag_count)))
  )
}

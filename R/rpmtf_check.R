# Validation of an RPMTF fit.

check_rpmtf_fields <- function(fit, arg) {
  check_fields(fit, arg, list(dim = require_condition(
    function(value) is_valid_shape(value, fit[["dimnames"]]),
    paste0("at least 2 non-negative integers that agree with `", arg, "$dimnames`")
  )))
  dimensions <- get_frame_matrix_dim(fit$dim)
  mixture <- fit[["mixture"]]
  check_fields(fit, arg, list(
    u = require_factor(fit, arg, dimensions[1]),
    v = require_factor(fit, arg, dimensions[2]),
    s = require_array(rep(as.integer(fit$rank), 2), double = FALSE),
    records = require_choice(record_orientations),
    mixture = allow_null(
      require_mixture(orient_pair(as.integer(dimensions), get_record_mode(fit)), prod(fit$dim))
    ),
    stream = allow_null(
      if (is.null(mixture)) require_null("in a fit without `mixture`") else require_stream(mixture)
    ),
    robust_scale = require_number("positive"),
    observed = require_number(if (is.null(fit[["stream"]])) "positive" else "non-negative"),
    mean_residual = require_number(),
    empty = require_list(lapply(dimensions, require_indices), allow_data_frame = TRUE),
    scaling = require_scaling(fit$dim),
    settings = require_fields(list(method = require_string()))
  ))
  counts <- orient_pair(as.integer(dimensions), get_record_mode(fit))
  transforms <- c("identity", if (!is.null(mixture) && length(fit$dim) == 2) "log")
  check_fields(fit, arg, list(transform = allow_null(require_strings(counts[2], transforms))))
  if (has_log_variables(fit[["transform"]])) {
    log_count <- sum(is_log_variable(fit$transform))
    check_fields(fit, arg, list(log_offsets = require_log_offsets(counts[1], log_count)))
  }
  if (is.null(mixture)) {
    check_fields(fit, arg, list(
      lambda = require_number("non-negative"),
      eps = require_number("positive"),
      settings = require_fields(
        list(lambda_u = require_number("positive"), lambda_v = require_number("positive"))
      )
    ))
  }
}

require_log_offsets <- function(record_count, variable_count) {
  function(offsets, path) {
    check_fields(offsets, path, list(
      values = require_matrix(NULL, variable_count, allow_missing = FALSE)
    ))
    check_fields(offsets, path, list(index = require_indices(nrow(offsets$values), record_count)))
  }
}

# The posterior and the prior of `count` records or variables.
require_posterior <- function(count, column_count) {
  require_fields(list(
    means = require_array(c(count, column_count)),
    posterior_covariance = require_array(c(column_count, column_count)),
    prior_mean = require_doubles(column_count),
    prior_covariance = require_array(c(column_count, column_count)),
    odds = require_doubles(count, "positive"),
    observed = require_doubles(count)
  ))
}

# `counts` has the number of records and the number of variables.
require_mixture <- function(counts, cell_count) {
  function(mixture, path) {
    dimensions <- if (is.list(mixture)) dim(mixture[["score_transform"]])
    check_fields(mixture, path, list(
      score_transform = require_all(require_matrix(NULL, dimensions[2]), require_doubles(NULL)),
      loading_transform = require_array(dimensions),
      records = require_posterior(counts[1], dimensions[1]),
      record_losses = require_doubles(counts[1], "non-negative"),
      variables = require_posterior(counts[2], dimensions[1]),
      centres = require_doubles(counts[2]),
      scales = require_doubles(counts[2], "positive"),
      precisions = require_doubles(counts[2], "positive"),
      inverse_shape = require_doubles(1),
      variance = require_doubles(1, "positive"),
      outlier_odds = require_doubles(1, "positive"),
      outlier_scale = require_doubles(1, "positive"),
      outliers = require_doubles(NULL, c(1, cell_count))
    ))
  }
}

require_stream <- function(mixture) {
  variable_count <- length(mixture$centres)
  column_count <- nrow(mixture$score_transform)
  check_record <- function(value, path) {
    if (!(is.numeric(value) || is.logical(value)) || length(value) != variable_count) {
      abort_field(path, describe_vector(variable_count, "number"), value)
    }
  }
  check_reference <- function(value, path) {
    require_list()(value, path)
    check_fields(value, path, list(
      record_losses = require_doubles(NULL, "non-negative"),
      records = require_posterior(length(value$record_losses), column_count),
      values = allow_null(require_list(check_record))
    ))
    if (!any(value$records$observed > 0)) {
      abort_count(paste0(path, "$records$observed"), 0, "positive element", "at least 1")
    }
  }
  function(stream, path) {
    check_fields(stream, path, list(
      records = require_list(check_record),
      flagged = require_list(require_indices(variable_count), length(stream$records)),
      expected_flags = allow_null(require_fields(
        list(rate = require_doubles(1, c(0, 1)), run_length = require_doubles(1, "positive"))
      )),
      seen = require_number("non-negative"),
      times = require_all(require_numbers(length(stream$records)), require_condition(
        function(value) !is.unsorted(c(value, stream$seen + 1), strictly = TRUE),
        paste0("strictly increasing up to `", path, "$seen`, which is ", stream$seen)
      )),
      refit_statistic = require_number("non-negative"),
      refits = require_number("non-negative"),
      reference = check_reference
    ))
  }
}

# Validation of a GMMM fit.

check_gmmm_fields <- function(fit, arg) {
  check_fields(fit, arg, list(
    rank = require_number(),
    factors = require_all(require_list(require_factor(fit, arg), min_count = 2), require_names())
  ))
  modes <- names(fit$factors)
  level_counts <- vapply(fit$factors, nrow, 1L)
  require_mode_list <- function(rules, allow_data_frame = TRUE) {
    require_all(require_list(rules, allow_data_frame = allow_data_frame), require_names(modes))
  }
  check_blocks <- function(blocks, path) {
    for (name in names(blocks)) {
      check_block_fields(
        blocks[[name]], paste0(path, "$", as_valid_utf8(name)), level_counts, fit[["covariates"]]
      )
    }
  }
  check_fields(fit, arg, list(
    covariates = allow_null(require_covariates(level_counts)),
    blocks = require_all(require_list(), require_names(), check_blocks),
    weights = require_all(
      require_factor(fit, arg, allow_missing = FALSE),
      require_names(names(fit$blocks), "rownames")
    ),
    unobserved = require_mode_list(lapply(level_counts, require_indices)),
    lambda = allow_null(require_all(
      require_numbers(NULL, "non-negative"),
      require_condition(function(value) length(value) > 0, "at least 1 number")
    )),
    incidence = require_condition(
      function(value) is.matrix(value) && is.integer(value) && all(modes %in% colnames(value)),
      paste("an integer matrix with the columns", format_strings(modes))
    ),
    explained = require_numbers(length(fit$blocks)),
    explained_fractions = require_array(dim(fit$weights), double = FALSE),
    standard_errors = allow_null(require_mode_list(
      lapply(level_counts, function(count) require_factor(fit, arg, count)),
      allow_data_frame = FALSE
    )),
    classes = allow_null(require_fields(list(
      scores = require_factor(fit, arg, allow_missing = FALSE),
      proportions = require_numbers(nrow(fit$classes$scores), "positive")
    ))),
    priors = require_mode_list(require_square_matrix(fit$rank)),
    covariances = require_mode_list(require_square_matrix(fit$rank)),
    settings = require_fields(
      list(penalty = require_all(require_strings(NULL, penalty_names), require_names(modes)))
    )
  ))
}

require_covariates <- function(level_counts) {
  function(covariates, path) {
    column_count <- if (is.list(covariates)) length(covariates[["centres"]])
    check_fields(covariates, path, list(
      mode = require_choice(names(level_counts)),
      centres = require_numbers(),
      scales = require_numbers(column_count, "positive"),
      values = require_matrix(level_counts[covariates$mode], column_count, allow_missing = FALSE),
      coding = require_all(require_label_sets(), require_names(), require_condition(
        function(value) sum(abs(lengths(value) - 1)) == column_count,
        paste("the coding of", format_count(column_count, "column"))
      ))
    ))
  }
}

require_label_sets <- function(count = NULL) {
  check_labels <- function(value, path) {
    if (!is.null(value) && !is.character(value)) abort_field(path, "NULL or strings", value)
  }
  require_list(check_labels, count, allow_data_frame = TRUE)
}

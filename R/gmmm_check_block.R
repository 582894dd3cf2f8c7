# Validation of one block of a GMMM fit. `level_counts` has the number of levels of each mode.

check_block_fields <- function(block, path, level_counts, covariates) {
  check_layout_fields(block, path, level_counts)
  check_family_fields(block, path)
  check_coding_fields(block, path)
  check_effect_fields(block, path, level_counts[block$modes], covariates)
}

check_layout_fields <- function(block, path, level_counts) {
  order <- if (is.list(block)) length(block[["modes"]])
  check_fields(block, path, list(
    modes = require_all(require_strings(NULL, names(level_counts)), require_condition(
      function(value) order >= 2 && !anyDuplicated(value),
      "the names of at least 2 distinct modes"
    )),
    rows = require_list(
      lapply(level_counts[block$modes], require_indices, allow_empty = FALSE),
      allow_data_frame = TRUE
    ),
    titles = allow_null(require_strings(order)),
    schema = allow_null(require_schema()),
    labelled = require_flags(order),
    scaling = require_scaling(lengths(block$rows)),
    offsets = require_flag(),
    features = require_indices(order, 1),
    samples = require_indices(order),
    has_unshared_features = require_flag(),
    observed = require_number()
  ))
}

check_family_fields <- function(block, path) {
  feature_count <- length(block$rows[[block$features]])
  scale_counts <- c(1, feature_count)
  # Only the levels of the last mode can have different families.
  family_counts <- if (block$features == length(block$modes)) scale_counts else 1
  check_fields(block, path, list(
    family = require_strings(family_counts, names(family_records)),
    size = require_all(require_positive_or_missing(family_counts), require_condition(
      function(value) {
        !anyNA(value) || !any(is.na(value) & !get_family_field(block$family, "counts"))
      },
      "positive for each feature whose family is not a count family"
    )),
    lowest = require_numbers(family_counts),
    step = require_numbers(family_counts, "positive"),
    scale = require_numbers(scale_counts, "positive"),
    shift = require_numbers(length(block$scale)),
    unit = require_numbers(1, "positive"),
    effect_scale = require_numbers(1, "positive"),
    min_variances = require_numbers(scale_counts, "positive"),
    constants = require_indices(feature_count),
    constant_values = require_numbers(length(block$constants)),
    noise = require_choice(c("varying", "equal")),
    cell_deviances = require_numbers(scale_counts, "positive"),
    sample_effects = require_flag(),
    max_count_mean = require_numbers(1, "positive"),
    is_undersampled = require_flag(),
    robust = require_flag(),
    min_new_sample_sd = require_number("non-negative"),
    min_positive = allow_null(require_numbers(feature_count, "positive")),
    detection_limit = allow_null(require_condition(
      function(value) {
        is.double(value) &&
          length(value) %in% family_counts &&
          block$features == length(block$modes) &&
          all(
            is.na(value) |
              is.finite(value) &
                is_continuous_family(block$family) &
                (value > 0 | block$family == "gaussian")
          )
      },
      "NA or a finite number for each continuous feature"
    )),
    ordinal_scales = require_ordinal_scales(block$family, family_counts),
    dispersion = require_list(
      lapply(lengths(block$rows), require_dispersion),
      c(0, length(block$modes)),
      allow_data_frame = TRUE
    )
  ))
}

# The core indexes the thresholds by the points.
require_ordinal_scales <- function(family, counts) {
  if (!"ordinal" %in% family) {
    return(require_null("in a block without ordinal features"))
  }
  is_valid_scale <- function(scale, family) {
    if (family != "ordinal") {
      return(is.null(scale))
    }
    is_increasing <- function(values) {
      is.double(values) && all(is.finite(values)) && !is.unsorted(values, strictly = TRUE)
    }
    is.list(scale) && is_increasing(scale[["points"]]) && is_increasing(scale[["thresholds"]]) &&
      length(scale$points) == length(scale$thresholds) + 1
  }
  require_condition(
    function(value) {
      is.list(value) &&
        length(value) %in% counts &&
        length(value) >= length(family) &&
        all(mapply(is_valid_scale, value, family))
    },
    "a list of increasing `points` and `thresholds` for each ordinal feature"
  )
}

require_positive_or_missing <- function(count) {
  function(value, path) {
    if (!is.double(value) || !any(length(value) == count)) {
      abort_field(path, describe_vector(count, "double"), value)
    }
    is_valid <- is.na(value) | value > 0 & value < Inf
    if (!all(is_valid)) abort_element(path, "a positive number or NA", value, is_valid)
  }
}

require_dispersion <- function(level_count) {
  require_fields(list(
    scales = require_positive_or_missing(level_count),
    inverse_shape = require_number("non-negative"),
    variance = require_number("positive")
  ))
}

check_coding_fields <- function(block, path) {
  coding <- block[["coding"]]
  if (is.null(coding)) {
    return(check_fields(block, path, list(variables = require_null("in a block without `coding`"))))
  }
  column_count <- length(block$rows[[2]])
  check_fields(block, path, list(
    modes = require_strings(2),
    variables = require_list(
      require_indices(column_count, allow_empty = FALSE),
      allow_data_frame = TRUE
    ),
    coding = require_fields(list(
      width = require_all(require_indices(column_count), require_condition(
        function(value) sum(value) == column_count,
        paste("integers whose sum is", column_count)
      )),
      names = allow_null(require_strings(length(coding$width))),
      labels = require_label_sets(length(coding$width)),
      family = require_all(
        require_strings(length(coding$width)),
        require_condition(function(value) !anyNA(value), "strings without NA")
      )
    ))
  ))
}

check_effect_fields <- function(block, path, level_counts, covariates) {
  order <- length(level_counts)
  sample_mode <- match(covariates$mode, block$modes)
  covariate_count <- length(covariates$centres)
  # Known offsets are an array with a value for each cell, or a vector along `offset_mode`.
  has_offset_vector <- !is.null(block[["known"]]) && !is.array(block[["known"]])
  check_fields(block, path, list(
    intercept = require_number(),
    effects = require_list(
      lapply(level_counts, require_numbers),
      block$offsets * order,
      allow_data_frame = TRUE
    ),
    effect_sd = require_numbers(order),
    coefficients = if (isTRUE(sample_mode > 0) && covariate_count > 0) {
      row_count <- level_counts[get_coefficient_dimension(block, sample_mode)]
      require_matrix(row_count, covariate_count, allow_missing = FALSE)
    } else {
      require_null("in a block without covariates")
    },
    offset_mode = if (has_offset_vector) {
      require_indices(order, 1)
    } else {
      require_null("unless `known` is a vector")
    },
    known = if (has_offset_vector) {
      require_numbers(length(block$rows[[block$offset_mode]]))
    } else {
      allow_null(require_array(unname(lengths(block$rows)), double = FALSE))
    }
  ))
}

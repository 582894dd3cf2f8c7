# The titles of a fit's modes in tables and plots, and their selection by users. A linked block's
# name selects its unshared modes.

# For each block, its unshared modes other than its sample mode, with the feature mode first.
get_unshared_modes <- function(blocks) {
  modes <- unlist(lapply(blocks, `[[`, "modes"))
  lapply(blocks, function(block) {
    excluded <- c(modes[duplicated(modes)], block$modes[block$samples])
    setdiff(c(block$modes[block$features], block$modes), excluded)
  })
}

# The titles of the modes `names`. Generated names are replaced by the block's name.
get_display_titles <- function(names, count, blocks = NULL) {
  for (block in names(blocks)) {
    indices <- match(make_private_mode_names(block, length(blocks[[block]]$modes)), names)
    generated <- which(!is.na(indices))
    names[indices[generated]] <- if (length(generated) == 1) {
      block
    } else {
      paste(block, "mode", generated)
    }
  }
  get_mode_titles(names, count)
}

# Selects modes by position, name, title or block.
check_modes <- function(value, arg, names, blocks = NULL, single = FALSE, count = length(names)) {
  titles <- get_display_titles(names, count, blocks)
  unshared <- get_unshared_modes(blocks)
  if (is.character(value)) {
    value <- as.character(unlist(lapply(value, function(name) {
      matches <- c(match(name, names), match(name, titles))
      matches <- utils::head(matches[!is.na(matches)], 1)
      if (length(matches) == 0) matches <- match(unlist(unshared[names(unshared) %in% name]), names)
      if (length(matches) == 0) name else titles[if (single) matches[1] else matches]
    })))
  }
  modes <- check_selection(value, arg, count, titles, single)
  if (length(modes) == 0) {
    abort_argument(arg, "one or more modes", value)
  }
  modes
}

resolve_fit_modes <- function(fit, mode, single = FALSE) {
  factors <- get_solver(fit)$factors(fit)
  check_modes(mode, "mode", names(factors), fit[["blocks"]], single, length(factors))
}

# The mode whose levels are most likely the samples.
get_sample_mode <- function(fit) get_solver(fit)$sample_mode(fit)

# For each block that has a mode, whether it has data on each level.
tabulate_level_presence <- function(fit, mode) {
  name <- names(fit$factors)[mode]
  blocks <- Filter(function(block) name %in% block$modes, fit$blocks)
  level_count <- nrow(fit$factors[[mode]])
  present <- vapply(blocks, FUN.VALUE = logical(level_count), function(block) {
    position <- match(name, block$modes)
    is_observed <- if (length(block$dispersion) > 0) {
      !is.na(block$dispersion[[position]]$scales)
    } else {
      TRUE
    }
    seq_len(level_count) %in% block$rows[[position]][is_observed]
  })
  matrix(present, level_count, dimnames = list(NULL, names(blocks)))
}

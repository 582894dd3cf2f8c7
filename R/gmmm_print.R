# The text that `print()` shows for a GMMM fit.

# The maximum number of blocks, of shared modes and of components that `print()` lists.
max_printed_row_count <- 6

describe_gmmm <- function(fit) {
  block_lines <- format_text_columns(
    as_valid_utf8(names(fit$blocks)),
    vapply(fit$blocks, function(block) format_dimensions(lengths(block$rows)), ""),
    vapply(fit$blocks, function(block) format_families(get_column_families(block)), ""),
    vapply(fit$blocks, format_noise_range, ""),
    paste0(
      vapply(rowSums(fit$weights != 0), format_count, "", "component"), ", ",
      vapply(fit$explained, format_percent, ""), " of deviance"
    )
  )
  title <- paste0(
    "Joint factorization of ", format_count(length(fit$blocks), "block"), ": ",
    format_list(paste(count_component_types(fit), component_types)), " components"
  )
  list(
    summary_lines = c(
      title,
      truncate_lines(block_lines, "block"),
      format_shared_levels(fit),
      format_largest_components(fit),
      format_latent_classes(fit),
      format_weak_components(fit),
      format_correlated_components(fit)
    ),
    advice = if (fit$rank == 0) {
      "No component exceeds the noise level and the penalty: only the effects are fitted."
    }
  )
}

# For each shared mode, reports how many levels of each block also occur in another block.
format_shared_levels <- function(fit) {
  lines <- lapply(names(fit$factors), function(mode) {
    rows <- lapply(fit$blocks, function(block) unlist(block$rows[block$modes == mode]))
    rows <- rows[lengths(rows) > 0]
    if (length(rows) > 1) {
      block_counts <- tabulate(unlist(rows))
      shared_counts <- vapply(rows, function(block_rows) sum(block_counts[block_rows] > 1), 1L)
      counts <- paste(shared_counts, "of", lengths(rows), "in", as_valid_utf8(names(rows)))
      paste0("Shared levels of ", as_valid_utf8(mode), ": ", format_list(counts), ".")
    }
  })
  utils::head(unlist(lines), max_printed_row_count)
}

get_column_families <- function(block) block$coding$family %||% block$family

format_text_columns <- function(...) {
  columns <- lapply(Filter(function(column) any(nzchar(column)), list(...)), format)
  trimws(do.call(paste, c(list(""), columns, sep = "  ")), "right")
}

format_largest_components <- function(fit) {
  if (fit$rank == 0) {
    return(NULL)
  }
  components <- utils::head(order(-colSums(fit$explained_fractions)), max_printed_row_count)
  table <- classify_components(fit$weights)[components, ]
  names <- as_valid_utf8(names(fit$blocks))
  explained <- vapply(
    components,
    function(component) {
      block_indices <- which(fit$weights[, component] != 0)
      block_indices <- block_indices[order(-fit$explained_fractions[block_indices, component])]
      percentages <- vapply(fit$explained_fractions[block_indices, component], format_percent, "")
      format_list(paste(names[block_indices], percentages), max_count = 4)
    },
    ""
  )
  c(
    paste0(
      if (fit$rank > max_printed_row_count) "The largest components" else "Components",
      " explain:"
    ),
    format_text_columns(table$component, table$type, explained)
  )
}

format_correlated_components <- function(fit) {
  pairs <- find_correlated_components(fit)
  if (NROW(pairs) == 0) {
    return(NULL)
  }
  block_names <- as_valid_utf8(rownames(fit$weights))
  labels <- vapply(seq_len(fit$rank), FUN.VALUE = "", function(component) {
    blocks <- format_list(block_names[fit$weights[, component] != 0], max_count = 3)
    paste0(colnames(fit$weights)[component], " (", blocks, ")")
  })
  lines <- format_text_columns(
    paste(labels[pairs$first], "and", labels[pairs$second]),
    paste(format(round(pairs$correlation, 2), nsmall = 2), "over", as_valid_utf8(pairs$mode))
  )
  c("Components of different blocks that correlate:", truncate_lines(lines, "pair"))
}

# `print()` points out a shared component that explains less than this fraction of a block.
min_shared_fraction <- 0.01

format_weak_components <- function(fit) {
  types <- classify_components(fit$weights)$type
  is_weak <- fit$weights != 0 & fit$explained_fractions < min_shared_fraction
  components <- which(types != "individual" & colSums(is_weak) > 0)
  if (length(components) == 0) {
    return(NULL)
  }
  block_names <- as_valid_utf8(names(fit$blocks))
  explained <- vapply(components, FUN.VALUE = "", function(component) {
    fractions <- fit$explained_fractions[, component]
    weak <- intersect(order(fractions), which(is_weak[, component]))
    percentages <- formatC(100 * fractions[weak], digits = 1, format = "fg", width = 1)
    paste("only", format_list(paste0(percentages, "% of ", block_names[weak]), max_count = 4))
  })
  lines <- format_text_columns(colnames(fit$weights)[components], types[components], explained)
  c("Shared components that explain little of a block:", truncate_lines(lines, "component"))
}

truncate_lines <- function(lines, noun) {
  if (length(lines) <= max_printed_row_count + 2) {
    return(lines)
  }
  overflow <- format_count(length(lines) - max_printed_row_count, paste("more", noun))
  c(lines[seq_len(max_printed_row_count)], paste("  and", overflow))
}

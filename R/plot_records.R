# RPMTF's plots of a table: its flagged cells, and its outlying records.

# The maximum number of rows or columns whose labels remain legible.
max_axis_label_count <- 50

plot_cells <- function(fit) {
  if (length(fit$dim) > 2) {
    abort("argument", "`type = \"cells\"` requires a matrix, but `object` is the fit of a video.")
  }
  flags <- rpmtf_outliers(fit)
  rows <- select_most_flagged(rowSums(flags, na.rm = TRUE))
  columns <- select_most_flagged(colSums(flags[rows, , drop = FALSE], na.rm = TRUE))
  flags <- flags[rows, columns]
  kinds <- c("Regular", "Too low", "Too high", "Missing")
  kind <- ifelse(flags, 2 + (residuals(fit)[rows, columns] > 0), 1)
  cells <- data.frame(
    row = seq_along(rows),
    column = rep(seq_along(columns), each = length(rows)),
    kind = factor(replace(as.vector(kind), is.na(flags), 4), 1:4, kinds)
  )
  titles <- as_valid_utf8(names(get_rpmtf_mode_factors(fit)))
  create_axis <- function(scale, indices, mode, ...) {
    labels <- abbreviate_labels(fit$dimnames[[mode]][indices] %||% as.character(indices))
    title <- if (!titles[mode] %in% get_mode_nouns(fit)) titles[mode]
    scale(title, breaks = seq_along(indices), labels = labels, expand = c(0, 0), ...)
  }
  fills <- stats::setNames(c("grey93", okabe_ito_palette[1:2], "grey55"), kinds)
  new_plot(cells, ggplot2::aes(.data$column, .data$row, fill = .data$kind)) +
    ggplot2::geom_tile(colour = "white", linewidth = 0.3) +
    create_axis(ggplot2::scale_x_continuous, columns, 2, position = "top") +
    create_axis(ggplot2::scale_y_reverse, rows, 1) +
    ggplot2::scale_fill_manual(NULL, values = fills) +
    ggplot2::labs(caption = format_subset_caption(c(length(rows), length(columns)), fit$dim)) +
    hide_grid_lines() +
    ggplot2::theme(
      axis.text = ggplot2::element_text(size = 7),
      axis.text.x.top = ggplot2::element_text(angle = 90, hjust = 0, vjust = 0.5)
    )
}

# All indices if there are few, and otherwise those with the highest `counts`, in ascending order.
select_most_flagged <- function(counts) {
  exceeds_limit <- length(counts) > max_axis_label_count && any(counts > 0)
  selected_count <- min(
    if (exceeds_limit) sum(counts > 0) else length(counts),
    max_axis_label_count
  )
  sort(order(-counts)[seq_len(selected_count)])
}

format_subset_caption <- function(shown_dims, dims) {
  parts <- paste(shown_dims, "of", vapply(dims, format_number, ""), record_orientations)[
    shown_dims < dims
  ]
  if (length(parts) > 0) paste0("The ", format_list(parts), " with most outliers.")
}

plot_distances <- function(table) {
  plot_residual_leverage(
    table,
    table$outlying %in% TRUE & rank(-table$score, "keep", "first") <= 20
  ) +
    ggplot2::labs(x = "Distance within the model", y = "Distance from the model")
}

# Smaller p-values are drawn at this one, so that the limit stays visible.
min_plotted_p_value <- 1e-12

plot_control_chart <- function(table, level) {
  floor <- min(min_plotted_p_value, level^2)
  table$evidence <- -log10(pmax(table$p.value, floor))
  table <- table[!is.na(table$evidence), ]
  new_plot(table, ggplot2::aes(.data$index, .data$evidence)) +
    (if (nrow(table) > 1) ggplot2::geom_line(colour = "grey80", linewidth = 0.3)) +
    ggplot2::geom_hline(yintercept = -log10(level), linetype = "dashed", colour = "grey30") +
    ggplot2::geom_point(
      ggplot2::aes(colour = .data$outlying),
      size = if (nrow(table) > 300) 0.6 else 1.5,
      show.legend = FALSE
    ) +
    create_outlier_colours() +
    ggplot2::scale_x_continuous("Record", breaks = compute_integer_breaks) +
    ggplot2::scale_y_continuous(
      "p-value",
      breaks = compute_integer_breaks,
      labels = function(evidence) vapply(10^-evidence, format, "")
    ) +
    ggplot2::expand_limits(y = 0) +
    create_caption(
      paste0(
        format_count(sum(table$outlying), "alarm"), " in ", format_count(nrow(table), "record"),
        " at level ", format(level), " (dashed)."
      ),
      if (any(table$p.value < floor)) paste0("The axis ends at ", format(floor), ".")
    )
}

plot_contributions <- function(diagnosis, records, variable_count) {
  table <- diagnosis$table
  if (is.null(diagnosis$contributions)) {
    abort("fit", "`object` does not hold its data. Fit it with `keep_data = TRUE`.")
  }
  records <- check_selection(
    records %||% sort(utils::head(order(table$p.value, -table$score), 6)),
    "records",
    nrow(table),
    table$label[!anyNA(table$label)]
  )
  if (!length(records) %in% 1:24) {
    abort_argument("records", "1 to 24 records", records)
  }
  contributions <- replace_na_with_zero(diagnosis$contributions[, records, drop = FALSE])
  shown <- utils::head(order(-apply(abs(contributions), 1, max)), variable_count)
  names <- make.unique(abbreviate_labels(diagnosis$variables[shown]))
  titles <- ifelse(is.na(table$label), paste("Record", table$index), table$label)[records]
  bars <- data.frame(
    variable = factor(names, rev(names)),
    record = rep(as_factor_in_order(make.unique(abbreviate_labels(titles))), each = length(shown)),
    contribution = c(contributions[shown, ])
  )
  new_plot(bars, ggplot2::aes(.data$contribution, .data$variable, fill = .data$contribution > 0)) +
    ggplot2::geom_col(orientation = "y", show.legend = FALSE) +
    ggplot2::scale_fill_manual(values = stats::setNames(okabe_ito_palette[1:2], c(FALSE, TRUE))) +
    ggplot2::facet_wrap("record") +
    ggplot2::labs(x = "Residual given the other variables, in standard deviations", y = NULL) +
    create_caption(
      format_truncation_caption(length(shown), nrow(contributions), "largest", "variables")
    )
}

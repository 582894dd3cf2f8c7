# The theme, scales and helpers that all plots share.

# The Okabe-Ito palette, the most distinct colours first.
okabe_ito_palette <- c(
  "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"
)

new_plot <- function(data, mapping) {
  ggplot2::ggplot(data, mapping) +
    ggplot2::theme_minimal() +
    ggplot2::theme(
      panel.grid.minor = ggplot2::element_blank(),
      strip.text = ggplot2::element_text(face = "bold"),
      plot.caption = ggplot2::element_text(colour = "grey35")
    ) +
    set_white_background()
}

# `ggsave()` would leave the background transparent, which many viewers show as black.
set_white_background <- function() {
  ggplot2::theme(plot.background = ggplot2::element_rect(fill = "white", colour = NA))
}

# A caption if only `shown_count` of `total_count` items are drawn, and otherwise NULL.
format_truncation_caption <- function(shown_count, total_count, adjective, noun) {
  if (total_count > shown_count) {
    paste0("The ", adjective, " ", shown_count, " of ", total_count, " ", noun, ".")
  }
}

create_caption <- function(...) {
  ggplot2::labs(caption = if (length(c(...))) paste(c(...), collapse = " "))
}

compute_integer_breaks <- function(limits) {
  Filter(function(value) value == round(value), pretty(limits))
}

# For the values of `as_variable()`.
create_colour_scale <- function(values, title) {
  aesthetics <- c("colour", "fill")
  title <- if (!is.null(title)) abbreviate_labels(title)
  if (is.numeric(values)) {
    ggplot2::scale_colour_viridis_c(title, end = 0.9, na.value = "grey80", aesthetics = aesthetics)
  } else if (nlevels(values) <= length(okabe_ito_palette)) {
    ggplot2::scale_colour_manual(
      title,
      values = okabe_ito_palette, na.value = "grey80", labels = abbreviate_labels,
      aesthetics = aesthetics
    )
  } else {
    ggplot2::scale_colour_viridis_d(
      title,
      na.value = "grey80",
      labels = abbreviate_labels,
      aesthetics = aesthetics
    )
  }
}

hide_grid_lines <- function() ggplot2::theme(panel.grid.major = ggplot2::element_blank())

create_diverging_fill <- function(...) {
  ggplot2::scale_fill_gradient2(
    low = okabe_ito_palette[1],
    high = okabe_ito_palette[2],
    na.value = "grey80",
    ...
  )
}

as_factor_in_order <- function(values) factor(values, unique(values))

# Elides the middle of a long label, since either end may distinguish it from the others.
abbreviate_labels <- function(labels, width = 24) {
  labels <- as_valid_utf8(labels)
  too_long <- which(nchar(labels) > width)
  suffixes <- substring(labels[too_long], nchar(labels[too_long]) - 7)
  labels[too_long] <- paste0(substr(labels[too_long], 1, width - 11), "...", suffixes)
  labels
}

# At most `max_count` evenly spaced indices from 1 to `count`.
subsample_indices <- function(count, max_count) seq(1, count, by = ceiling(count / max_count))

plot_empty_model <- function() {
  ggplot2::ggplot() +
    ggplot2::annotate("text", x = 0, y = 0, label = "The model has no components.") +
    ggplot2::theme_void() +
    set_white_background()
}

plot_raster <- function(pixels, aspect_ratio) {
  # A raster needs two rows and two columns to know its pixels' size.
  is_one_dimensional <- max(pixels$row) == 1 || max(pixels$column) == 1
  new_plot(pixels, ggplot2::aes(.data$column, .data$row, fill = .data$fill)) +
    (if (is_one_dimensional) ggplot2::geom_tile() else ggplot2::geom_raster()) +
    ggplot2::scale_x_continuous(NULL, breaks = NULL, expand = c(0, 0)) +
    ggplot2::scale_y_reverse(NULL, breaks = NULL, expand = c(0, 0)) +
    ggplot2::theme(aspect.ratio = aspect_ratio)
}

# Plots `residual` against `leverage`. Of the rows where `is_labelled`, the 20 with the largest
# residuals in each `mode` get labels.
plot_residual_leverage <- function(table, is_labelled) {
  table$name <- abbreviate_labels(ifelse(
    is.na(table$label),
    as.character(table$index),
    table$label
  ))
  table$name[!is_labelled] <- NA
  table <- table[!is.na(table$residual), ]
  panels <- split(table, table[["mode"]] %||% rep(1, nrow(table)), drop = TRUE)
  labels <- lapply(panels, function(panel) {
    panel <- panel[order(is.na(panel$name), -panel$residual), ]
    panel$name[-seq_len(20)] <- NA
    select_label_rows(cbind(panel, x = panel$leverage, y = panel$residual))
  })
  new_plot(table, ggplot2::aes(.data$leverage, .data$residual, colour = .data$outlying)) +
    ggplot2::geom_point(size = if (nrow(table) > 2000) 0.4 else 1.5, show.legend = FALSE) +
    create_label_layers(do.call(rbind, labels)) +
    create_outlier_colours() +
    ggplot2::expand_limits(x = 0, y = 0)
}

create_outlier_colours <- function() {
  ggplot2::scale_colour_manual(values = stats::setNames(okabe_ito_palette[1:2], c(FALSE, TRUE)))
}

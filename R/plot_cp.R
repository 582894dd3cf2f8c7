plot_diagnostics <- function(table) {
  table$mode <- as_factor_in_order(table$mode)
  in_short_mode <- stats::ave(table$index, table$mode, FUN = length) <= 12
  is_extreme <- stats::ave(table$p.value, table$mode, FUN = rank) <= 4
  plot_residual_leverage(table, table$outlying | in_short_mode | is_extreme) +
    ggplot2::facet_wrap("mode", scales = "free") +
    ggplot2::labs(x = "Leverage", y = "Residual (root mean square)")
}

# PARAFAC2's profiles, scaled by each slice's amounts.
plot_profiles <- function(fit, components) {
  components <- resolve_components(components, get_fit_component_names(fit))
  slices <- seq_along(fit$profiles)[subsample_indices(length(fit$profiles), 100)]
  names <- make.unique(abbreviate_labels(names(fit$profiles) %||% seq_along(fit$profiles)))
  coordinates <- lapply(fit$profiles[slices], function(profile) {
    parse_label_coordinates(rownames(profile))
  })
  if (length(unique(lapply(coordinates, class))) > 1 || is.null(coordinates[[1]])) {
    coordinates <- lapply(fit$profiles[slices], function(profile) seq_len(nrow(profile)))
  }
  data <- do.call(rbind, Map(slices, coordinates, f = function(slice, coordinates) {
    profile <- scale_columns(fit$profiles[[slice]], fit$weights * fit$factors[[2]][slice, ])
    data.frame(
      x = rep(coordinates, length(components)),
      value = c(profile[, components]),
      component = rep(get_component_names(fit$rank)[components], each = length(coordinates)),
      slice = slice
    )
  }))
  data$component <- as_factor_in_order(data$component)
  is_discrete <- length(names) <= length(okabe_ito_palette)
  data$colour <- if (is_discrete) factor(data$slice, seq_along(names), names) else data$slice
  mapping <- ggplot2::aes(.data$x, .data$value, colour = .data$colour, group = .data$slice)
  new_plot(data[!is.na(data$value), ], mapping) +
    (if (max(lengths(coordinates)) > 1) {
      ggplot2::geom_line(linewidth = 0.4)
    } else {
      ggplot2::geom_point()
    }) +
    (if (is_discrete) {
      ggplot2::scale_colour_manual(values = okabe_ito_palette)
    } else {
      ggplot2::scale_colour_viridis_c(end = 0.9)
    }) +
    ggplot2::facet_wrap("component", scales = "free_y") +
    ggplot2::labs(
      x = abbreviate_labels(fit$row_title),
      y = "Profile",
      colour = abbreviate_labels(names(fit$factors)[2])
    )
}

plot_core <- function(fit) {
  table <- tucker_core(fit, 15)
  modes <- seq_along(fit$rank)
  data <- data.frame(
    term = rev(as_factor_in_order(rev(do.call(paste, c(unname(table[modes]), sep = " x "))))),
    fraction = table[[max(modes) + 2]],
    sign = factor(table[[max(modes) + 1]] < 0, c(FALSE, TRUE), c("Positive", "Negative"))
  )
  new_plot(data, ggplot2::aes(100 * .data$fraction, .data$term, fill = .data$sign)) +
    ggplot2::geom_col() +
    ggplot2::scale_fill_manual(NULL, values = okabe_ito_palette[2:1], drop = FALSE) +
    ggplot2::labs(
      x = "Fraction of the model's sum of squares, %",
      y = paste(abbreviate_labels(names(get_titled_factors(fit))), collapse = " x ")
    )
}

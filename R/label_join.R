# Outer join of several arrays' levels of one mode, by label or by position. `labels` and
# `level_counts` are named by array. `terms` has the text for error messages: the `mode`, the `noun`
# for an array, and the `advice` for arrays that may be transposed.

# Each array's `rows` in the union of the `labels`. An array without labels is joined by position.
join_labels <- function(labels, level_counts, terms) {
  is_labelled <- !vapply(labels, is.null, NA)
  if (length(unique(labels[is_labelled])) <= 1 && all(level_counts == level_counts[1])) {
    if (sum(is_labelled) > 1) {
      check_distinct_labels(labels[is_labelled][[1]], paste("the shared", terms$mode))
    }
    return(list(
      rows = lapply(level_counts, seq_len),
      labels = if (any(is_labelled)) labels[is_labelled][[1]]
    ))
  }
  keys <- lapply(labels[is_labelled], as_label_keys)
  for (name in names(keys)) {
    check_distinct_labels(keys[[name]], paste(terms$mode, "of", terms$noun, quote_text(name)))
  }
  if (!all(is_labelled)) {
    keys <- add_position_keys(keys, level_counts, terms)
  }
  check_label_variants(keys, terms)
  check_overlap(keys, terms)
  union <- unique(unlist(keys, use.names = FALSE))
  original_labels <- clean_labels(unlist(labels[is_labelled], use.names = FALSE))
  first <- match(union, unlist(keys[names(labels)[is_labelled]], use.names = FALSE))
  rows <- lapply(keys[names(labels)], match, union)
  list(rows = rows, labels = ifelse(is.na(first), union, original_labels[first]))
}

# Beside labelled arrays, a join by position is valid only if their orders agree, or if their labels
# are themselves positions, as the ids in a table of ratings often are.
add_position_keys <- function(keys, level_counts, terms) {
  unlabelled <- setdiff(names(level_counts), names(keys))
  position_keys <- as.character(seq_len(level_counts[[unlabelled[1]]]))
  have_equal_counts <- all(level_counts[unlabelled] == length(position_keys))
  if (have_equal_counts && length(keys) > 0 && all(unlist(keys) %in% position_keys)) {
    return(c(stats::setNames(rep(list(position_keys), length(unlabelled)), unlabelled), keys))
  }
  if (all(level_counts == level_counts[1])) {
    abort(
      "label", "The ", terms$noun, " ", quote_text(unlabelled[1]), " has no labels for ",
      terms$mode, ", and those that have them disagree on the order. Give it labels too."
    )
  }
  abort(
    "data", "The ", terms$noun, "s share ", terms$mode, " but differ in its size: ",
    format_list(paste(quote_text(names(level_counts)), "has", level_counts)), ". ", terms$advice,
    " To join ", terms$noun, "s that overlap in part, label every one."
  )
}

check_label_variants <- function(keys, terms) {
  earlier_keys <- keys[[1]]
  for (index in seq_along(keys)[-1]) {
    titles <- paste(terms$noun, quote_text(names(keys)[c(1, index)]))
    if (index > 2) {
      titles[1] <- paste("an earlier", terms$noun)
    }
    check_similar_labels(stats::setNames(list(earlier_keys, keys[[index]]), titles), terms$mode)
    earlier_keys <- union(earlier_keys, keys[[index]])
  }
}

# Whether each set in `keys` is disjoint from all others.
are_disjoint <- function(keys) {
  all_keys <- unlist(lapply(keys, unique), use.names = FALSE)
  shared <- unique(all_keys[duplicated(all_keys)])
  !vapply(keys, function(key_set) any(key_set %in% shared), NA)
}

check_overlap <- function(keys, terms) {
  disjoint <- which(are_disjoint(keys))[1]
  if (!is.na(disjoint)) {
    pair <- c(disjoint, seq_along(keys)[-disjoint][1])
    examples <- quote_text(vapply(keys[pair], `[`, "", 1))
    abort(
      "label", "The labels of ", terms$mode, " never match: ",
      format_list(paste(terms$noun, quote_text(names(keys)[pair]), "has", examples)),
      ". To join by position, remove the labels with `unname()`. ", terms$advice
    )
  }
}

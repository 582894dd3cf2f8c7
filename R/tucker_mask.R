# Tucker's start under a mask that is constant along some modes (`cp_mask.R`). Those modes are
# compressed as if the data were complete, and the model is fitted to that tensor first.

# Returns the start, or NULL if the mask does not allow it.
create_masked_tucker_start <- function(problem, ranks, control) {
  problem$options$rank <- max(ranks)
  problem$mask <- find_mask(problem, max(ranks), control)
  if (
    !has_compressible_mask(problem) || 2 * prod(get_compressed_dim(problem)) > length(problem$x)
  ) {
    return(NULL)
  }
  hosvd <- compress_constant_modes(problem, create_constant_imputation(problem)$model, control)
  pattern <- project_pattern(problem$mask$pattern, hosvd$bases)
  is_missing <- pattern$values[list_grid_indices(pattern$dim, pattern$levels)] == 0
  compressed <- build_tucker_problem(replace(hosvd$core, is_missing, NA), ranks, control)
  if (any(dim(compressed$x) < dim(hosvd$core))) {
    return(NULL)
  }
  model <- run_tucker(
    create_hosvd_start(compressed, ranks, control),
    compressed,
    tucker_search_options$compressed_stopping,
    control
  )
  modes <- problem$mask$constant_modes
  model$factors[modes] <- Map(`%*%`, hosvd$bases[modes], model$factors[modes])
  list(factors = model$factors, core = model$core / compressed$scale)
}

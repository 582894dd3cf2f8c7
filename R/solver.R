# One record for each model, which is all that the shared code knows of it. An entry that a model
# lacks is NULL, and so is the feature that needs it.
#
# Search (`multistart.R`)
# * `create_starts(problem, settings, seed, control)`: the first states.
# * `advance_states(states, problem, control)`: a result for each, which has a `trace` and a
#   `status`.
# * `rounds`, `selection_round`: the schedule of successive halving.
# * `filter_states(states)`: those that may be compared by their objectives.
# * `method`: the name of its algorithm in `fit$path`, unless a result or the options have one.
#
# Compressed search (`compressed_search.R`, `chunk_source.R`)
# * `compress_problem(problem, incumbent, control)`.
# * `refine_search(search, incumbent, problem, control)`: a source's `refine()`, in memory.
# * `create_sketch_problem(problem, incumbent, control)`, `flatten_state(state, problem, control)`
#   and `needs_restart(problem, previous, state)`: for a tensor on disk.
# * `create_chunk_start(problem, slices, settings, seed, control)`, `replace_last_factor(state,
#   right, problem, control)` and `sum_penalized_squares(state, problem)`: if it has missing cells.
#
# Resampling (`resampling.R`), on a `specification`
# * `specify(fit, mode, control)` makes one from a fit.
# * `specify_refits(fit, mode, control)` makes one whose parts start from the fit, or returns NULL.
# * `take_samples(specification, indices)`, `split_cells(specification, fold, control)`: its parts.
# * `create_fitter(specification, control)`: a function of `changes` to the settings, a `seed` and
#   an `effort`, which returns a fit.
# * `compute_losses(fit, partition, control)`: at the held-out cells.
# * `prepare_bootstrap(specification, fit, control)`, `fit_resamples(resamples, specification,
#   control)`.
#
# Choice of rank (`cp_select.R`)
# * `as_array(x)`, `check_settings(x, given)`, `check_data(x, settings, control)`, `label_fit(fit,
#   x)`.
# * `compute_residuals(fit, x, control)`: as a tensor in which a missed component has rank 1.
# * `as_trilinear(fit, x)`: the CP `fit` and data `x` whose core consistency is the model's.
#
# Fits. A *data mode* counts the data's modes, of which PARAFAC2's first has no factor.
# * `name`: its fitting function; `check_fields(fit, arg)` validates a fit.
# * `get_data(fit, arg)`, `predict_cells(fit, positions, control)`.
# * `score_samples(fit, newdata, mode, control, covariates)`: the new samples' `rows`, their data
#   `x` with its scaling `steps`, and the `fit` with those samples in place of its own.
# * `factors(fit)`, `data_factors(fit)`: by the fit's modes, and by data mode. `sample_mode(fit)` is
#   an index of the first, and `shifted_mode` the data mode without a factor.
# * `get_factor_units(fit)`, `get_component_blocks(fit)`: see `get_loadings()`.
# * `compute_scores(fit, mode, steps)`, `compute_slice_residuals(fit, x, mode, control)`.
# * `get_block_presence(fit, mode)`: for linked blocks, which of them has each level.
# * `get_mode_rows(fit, mode)`: the rows of the explained fractions that belong to a mode.
# * `plot_types`, `explained_title`: the model's own plots, and its name for those fractions.
# * `describe`, `components`, `explained_fractions`, `slices`, `tidy`, `glance`, `arrays`,
#   `augment`: the model's part of the method of that name.

get_solver <- function(fit) get_named_solver(get_model_name(fit))

get_model_name <- function(fit) {
  name <- class(fit)[1]
  if (startsWith(name, "rankfold_") && name != "rankfold_") substr(name, 10L, 100L) else "none"
}

# Records are built at their first use, since their functions are defined in later files.
solver_cache <- new.env(parent = emptyenv())

get_named_solver <- function(model) {
  solver_cache[[model]] %||% assign(model, create_solver(model), envir = solver_cache)
}

create_solver <- function(model) {
  switch(
    model,
    cp = create_cp_solver(),
    parafac2 = create_parafac2_solver(),
    tucker = create_tucker_solver(),
    rpmtf = create_rpmtf_solver(),
    gmmm = create_gmmm_solver()
  )
}

create_cp_solver <- function() {
  list(
    create_starts = create_cp_starts,
    advance_states = advance_cp_states,
    rounds = cp_search_options$rounds,
    selection_round = cp_search_options$selection_round,
    filter_states = filter_cp_states,
    compress_problem = compress_cp_problem,
    refine_search = refine_compressed_cp_search,
    create_sketch_problem = create_cp_sketch_problem,
    flatten_state = flatten_cp_state,
    needs_restart = needs_cp_restart,
    create_chunk_start = create_cp_chunk_start,
    replace_last_factor = replace_last_cp_factor,
    sum_penalized_squares = sum_penalized_cp_squares,
    specify = specify_array_resampling,
    take_samples = take_array_samples,
    split_cells = split_array_cells,
    specify_refits = specify_cp_refits,
    create_fitter = create_cp_fitter,
    compute_losses = compute_array_losses,
    prepare_bootstrap = prepare_cp_bootstrap,
    fit_resamples = fit_cp_resamples,
    as_array = as_data,
    check_settings = check_cp_settings,
    check_data = function(x, settings, control) {
      check_connected(create_cp_problem(x, settings, control), control)
    },
    label_fit = function(fit, x) fit,
    compute_residuals = compute_cp_residuals,
    as_trilinear = function(fit, x) {
      list(fit = whiten_cp_fit(fit), x = whiten_tensor(x, get_noise_scales(fit)))
    },
    name = "cp_als",
    check_fields = check_cp_fields,
    get_data = get_cp_data,
    predict_cells = function(fit, positions, control) {
      core_evaluate_kruskal(fit$factors, fit$weights, positions, control)
    },
    score_samples = function(fit, newdata, mode, control, covariates = NULL) {
      score_new_slices(fit, newdata, mode, score_cp_slices, control)
    },
    factors = function(fit) fit$factors,
    data_factors = get_titled_factors,
    sample_mode = function(fit) 1L,
    compute_scores = compute_peak_heights,
    compute_slice_residuals = compute_cp_slice_residuals,
    plot_types = c("contours", "residuals", "diagnostics"),
    describe = describe_cp,
    components = summarize_cp_components,
    explained_fractions = compute_cp_fractions,
    slices = create_cp_slice_view,
    glance = glance_cp,
    arrays = describe_cp_arrays,
    augment = augment_cp
  )
}

create_parafac2_solver <- function() {
  list(
    create_starts = create_parafac2_starts,
    advance_states = advance_parafac2_states,
    rounds = parafac2_search_options$rounds,
    selection_round = parafac2_search_options$selection_round,
    filter_states = filter_parafac2_states,
    method = "direct",
    compress_problem = compress_parafac2_problem,
    specify = specify_array_resampling,
    take_samples = take_array_samples,
    split_cells = split_array_cells,
    specify_refits = specify_parafac2_refits,
    create_fitter = create_parafac2_fitter,
    compute_losses = compute_array_losses,
    prepare_bootstrap = prepare_parafac2_bootstrap,
    fit_resamples = refit_resamples,
    as_array = function(x) stack_padded_slices(as_slice_data(x)),
    check_settings = check_parafac2_settings,
    check_data = function(x, settings, control) NULL,
    label_fit = function(fit, x) with_slice_labels(fit, as_slice_list(x)),
    compute_residuals = compute_parafac2_residuals,
    as_trilinear = as_aligned_cp,
    name = "parafac2_als",
    check_fields = check_parafac2_fields,
    get_data = get_parafac2_data,
    predict_cells = predict_parafac2_cells,
    score_samples = score_parafac2_samples,
    factors = function(fit) fit$factors,
    data_factors = function(fit) c(stats::setNames(list(NULL), fit$row_title), fit$factors),
    sample_mode = function(fit) 2L,
    shifted_mode = 1L,
    compute_scores = compute_peak_areas,
    compute_slice_residuals = compute_parafac2_slice_residuals,
    plot_types = c("profiles", "diagnostics"),
    describe = describe_parafac2,
    components = summarize_parafac2_components,
    explained_fractions = compute_cp_fractions,
    slices = function(fit, block) {
      create_dense_slice_view(
        fit,
        block,
        get_parafac2_data(fit, "fit"),
        stack_padded_slices(compute_fitted_slices(fit))
      )
    },
    tidy = tidy_parafac2,
    glance = glance_cp,
    arrays = function(fit) list(describe_parafac2_array(fit)),
    augment = augment_parafac2
  )
}

create_tucker_solver <- function() {
  list(
    create_starts = create_tucker_starts,
    advance_states = advance_tucker_states,
    rounds = tucker_search_options$rounds,
    selection_round = tucker_search_options$rounds[[1]],
    compress_problem = create_tucker_sketch_problem,
    create_sketch_problem = create_tucker_sketch_problem,
    flatten_state = flatten_tucker_state,
    needs_restart = function(problem, previous, state) FALSE,
    create_chunk_start = create_tucker_chunk_start,
    replace_last_factor = replace_last_tucker_factor,
    sum_penalized_squares = function(state, problem) sum(state$data_core^2),
    specify_refits = specify_tucker_refits,
    take_samples = take_tucker_samples,
    create_fitter = create_tucker_fitter,
    name = "tucker_als",
    check_fields = check_tucker_fields,
    get_data = get_cp_data,
    predict_cells = function(fit, positions, control) {
      core_evaluate_tucker(fit[c("core", "factors")], positions, control)
    },
    score_samples = function(fit, newdata, mode, control, covariates = NULL) {
      score_new_slices(fit, newdata, mode, score_tucker_slices, control)
    },
    factors = pad_tucker_factors,
    data_factors = get_titled_factors,
    sample_mode = function(fit) 1L,
    compute_slice_residuals = compute_tucker_slice_residuals,
    plot_types = c("core", "residuals", "diagnostics"),
    get_mode_rows = function(fit, mode) mode,
    describe = describe_tucker,
    components = tucker_core,
    explained_fractions = compute_tucker_fractions,
    slices = function(fit, block) create_dense_slice_view(fit, block, get_cp_data(fit, "fit")),
    tidy = tidy_tucker,
    glance = glance_tucker,
    arrays = describe_cp_arrays,
    augment = augment_cp
  )
}

create_rpmtf_solver <- function() {
  list(
    create_starts = create_mixture_starts,
    advance_states = advance_mixture_states,
    take_samples = take_reference_records,
    name = "rpmtf",
    check_fields = check_rpmtf_fields,
    factors = get_rpmtf_mode_factors,
    sample_mode = get_record_mode,
    plot_types = c("cells", "frames", "diagnostics", "chart", "contributions"),
    describe = describe_rpmtf,
    components = summarize_rpmtf_components,
    explained_fractions = compute_rpmtf_fractions,
    slices = function(fit, block) create_dense_slice_view(fit, block, get_rpmtf_data(fit, "fit")),
    glance = glance_rpmtf,
    arrays = function(fit) list(describe_array(fit$dim, get_rpmtf_labels(fit))),
    augment = augment_rpmtf
  )
}

create_gmmm_solver <- function() {
  list(
    create_starts = create_gmmm_starts,
    advance_states = advance_gmmm_states,
    specify = specify_gmmm_resampling,
    take_samples = take_gmmm_samples,
    split_cells = split_gmmm_cells,
    create_fitter = create_gmmm_fitter,
    compute_losses = compute_gmmm_losses,
    prepare_bootstrap = prepare_gmmm_bootstrap,
    fit_resamples = refit_resamples,
    name = "gmmm",
    check_fields = check_gmmm_fields,
    get_data = get_gmmm_data,
    score_samples = score_gmmm_samples,
    factors = function(fit) fit$factors,
    data_factors = function(fit) {
      stats::setNames(
        fit$factors,
        get_display_titles(names(fit$factors), length(fit$factors), fit$blocks)
      )
    },
    sample_mode = function(fit) 1L,
    get_factor_units = get_gmmm_factor_units,
    get_component_blocks = get_gmmm_component_blocks,
    compute_scores = function(fit, mode, steps) fit$factors[[mode]],
    compute_slice_residuals = compute_gmmm_slice_residuals,
    plot_types = c("map", "hypergraph", "images", "diagnostics"),
    explained_title = "Deviance\nexplained",
    get_mode_rows = function(fit, mode) get_gmmm_component_blocks(fit)$incidence[, mode],
    get_block_presence = tabulate_level_presence,
    describe = describe_gmmm,
    components = summarize_gmmm_components,
    explained_fractions = function(fit) fit$explained_fractions,
    slices = create_gmmm_slice_view,
    tidy = tidy_gmmm,
    glance = glance_gmmm,
    arrays = describe_gmmm_arrays,
    augment = augment_gmmm
  )
}

# The fitting functions whose components are identified, and so can be matched between fits.
identified_models <- c("cp_als", "parafac2_als", "gmmm")

# The data modes that `mode` names, which by default is that of the samples.
choose_data_modes <- function(fit, mode, single = FALSE) {
  solver <- get_solver(fit)
  if (is.null(mode)) {
    return(solver$sample_mode(fit) + length(solver$shifted_mode))
  }
  titles <- if (is.null(fit[["blocks"]])) names(solver$data_factors(fit)) else names(fit$factors)
  modes <- check_modes(mode, "mode", titles, fit[["blocks"]], single)
  check_unshifted(modes, solver)
}

check_unshifted <- function(modes, solver) {
  if (any(modes %in% solver$shifted_mode)) {
    abort_argument("mode", "that of the slices or the columns", solver$shifted_mode)
  }
  modes
}

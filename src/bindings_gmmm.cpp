#include "bindings.h"
#include "models/gmmm/fit.h"
#include "models/gmmm/gradient.h"
#include "models/gmmm/posterior.h"
#include "models/gmmm/summary.h"

using namespace rankfold;
using namespace rankfold::gmmm;

namespace {

Effect as_effect(SexpView list, ColumnId id) {
  const Index position = list["position"].as_count();
  return {id, position == 0 ? kNoColumn : position - 1, list["known"].as_matrices(),
          list["fixed_weight"].as_bool()};
}

Block as_block(SexpView list, ColumnId& next_id) {
  Block block;
  block.data = view_cells(list["cells"]);
  block.modes = arma::conv_to<std::vector<Index>>::from(list["modes"].as_indices());
  for (const SexpView levels : list["rows"].as_list()) {
    const arma::uvec& rows = block.rows.emplace_back(levels.as_indices());
    block.has_identity_rows.push_back(rows.is_sorted() && rows.back() + 1 == rows.n_elem);
  }
  for (const SexpView effect : list["effects"].as_list())
    block.effects.push_back(as_effect(effect, next_id++));
  if (!list["squared"].is_null()) block.squared = view_cells(list["squared"]);
  if (!list["mask"].is_null()) block.mask = view_mask(list["mask"]);
  block.contracted = list["contracted"].as_bool();
  block.effect_ridge = list["effect_ridge"].as_double();
  block.pooled = list["pooled"].as_bool();
  for (const SexpView missingness : list["missingness"].as_list()) {
    block.coverage.push_back(missingness["coverage"].as_vector());
    block.high_missing.push_back(
        {missingness["high_missing_levels"].as_indices(),
         missingness["cells"].is_null() ? nullptr : view_cells(missingness["cells"])});
  }
  block.sum_of_squares = list["squares"].as_double();
  block.observed_count = list["observed"].as_double();
  block.effect_scale = list["effect_scale"].as_double();
  block.conjugate = list["conjugate"].as_double();
  block.auxiliary = list["auxiliary"].as_vector();
  return block;
}

Problem as_problem(SexpView list) {
  std::vector<Mode> modes;
  for (const SexpView mode : list["modes"].as_list()) {
    modes.push_back(
        {mode["size"].as_count(),
         mode["lambda"].as_double(),
         as_enum<Penalty>(mode["penalty"].as_string(), {{"ridge", Penalty::ridge},
                                                        {"lasso", Penalty::lasso},
                                                        {"nonneg", Penalty::nonnegative}}),
         {}});
    if (!mode["shape"].is_null()) modes.back().shape = as_constraints(mode["shape"]).front();
  }
  std::vector<Block> blocks;
  ColumnId next_id = 0;
  for (const SexpView block : list["blocks"].as_list()) blocks.push_back(as_block(block, next_id));
  return {std::move(blocks), std::move(modes)};
}

Criterion as_criterion(SexpView name) {
  return as_enum<Criterion>(name.as_string(),
                            {{"evidence", Criterion::evidence},
                             {"penalized_likelihood", Criterion::penalized_likelihood}});
}

State as_state(SexpView list) {
  State state;
  for (const SexpView block : list["blocks"].as_list()) {
    state.blocks.push_back({block["effects"].as_matrices(), block["effect_weights"].as_vector(),
                            as_noise(block["noise"])});
    state.next_id += state.blocks.back().effects.size();
  }
  const Factors means = list["factors"].as_matrices();
  state.means.resize(means.size());
  state.covariances.resize(means.size());
  state.correlations.resize(means.size());
  state.thresholds.resize(means.size());
  append_components(state, means, list["weights"].as_matrix());
  return state;
}

ProtectedSexp wrap_state(const State& state) {
  std::vector<ProtectedSexp> blocks;
  for (const BlockState& block : state.blocks) {
    blocks.push_back(ProtectedSexp::create_list({{"effects", block.effects},
                                                 {"effect_weights", block.effect_weights},
                                                 {"noise", wrap_noise(block.noise)}}));
  }
  return ProtectedSexp::create_list(
      {{"factors", state.means}, {"weights", state.weights}, {"blocks", blocks}});
}

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP core_fit_gmmm(SexpView problem, SexpView start, SexpView settings, SexpView control) {
  const CallScope call(control);
  Options options;
  options.criterion = as_criterion(settings["criterion"]);
  if (settings["solver"].as_string() != "auto")
    options.descent =
        as_enum<Descent>(settings["solver"].as_string(),
                         {{"lbfgs", Descent::lbfgs}, {"cg", Descent::conjugate_gradient}});
  options.max_rank = settings["rank"].as_count();
  options.start = as_enum<SearchProgress>(settings["start"].as_string(),
                                          {{"unsearched", SearchProgress::unsearched},
                                           {"extended", SearchProgress::extended},
                                           {"searched", SearchProgress::searched},
                                           {"given", SearchProgress::given}});
  options.seed = settings["seed"].as_count();
  options.stopping = as_stopping(settings);
  options.trial_tolerance = settings["trial_tol"].as_double();
  const Problem core_problem = as_problem(problem);
  const Result result = fit_model(core_problem, as_state(start), options);
  if (!settings["summarizes"].as_bool()) {
    return ProtectedSexp::create_list({{"state", wrap_state(result.state)},
                                       {"objective", result.objective},
                                       {"trace", result.trace}});
  }
  return ProtectedSexp::create_list(
      {{"state", wrap_state(result.state)},
       {"covariances", compute_mean_covariances(core_problem, result.state)},
       {"priors", get_prior_covariances(result.state)},
       {"standard_errors", compute_standard_errors(result.state)},
       {"explained", compute_explained_fractions(core_problem, result.state, options)},
       {"objective", result.objective},
       {"trace", result.trace},
       {"status", wrap_status(result.status)}});
}

// [[Rcpp::export(rng = false)]]
SEXP core_score_gmmm(SexpView problem, SexpView start, SexpView criterion, int mode,
                     SexpView control) {
  const CallScope call(control);
  State state = as_state(start);
  state.criterion = as_criterion(criterion);
  state.constrained = true;
  restore_covariances(start["covariances"].as_matrices(), start["priors"].as_matrices(), state);
  state = score_rows(as_problem(problem), std::move(state), mode - 1, Options{});
  return ProtectedSexp::create_list(
      {{"state", wrap_state(state)}, {"standard_errors", compute_standard_errors(state)}});
}

// [[Rcpp::export(rng = false)]]
SEXP core_compute_link_variances(SexpView problem, SexpView start, SexpView cells,
                                 SexpView control) {
  const CallScope call(control);
  const Problem core_problem = as_problem(problem);
  State state = as_state(start);
  restore_covariances(start["covariances"].as_matrices(), start["priors"].as_matrices(), state);
  recompute_covariances(core_problem, state, Options{});
  std::vector<Factors> known;
  for (const SexpView effect : cells["known"].as_list()) known.push_back(effect.as_matrices());
  return ProtectedSexp(compute_link_variances(core_problem, state, cells["block"].as_index(), known,
                                              view_positions(cells["positions"])));
}

// The penalized likelihood objective and its gradient at `start`, shifted by `step` if not empty.
// [[Rcpp::export(rng = false)]]
SEXP core_compute_gmmm_gradient(SexpView problem, SexpView start, SexpView step) {
  const arma::vec shift = step.as_vector();
  const Problem core_problem = as_problem(problem);
  State state = as_state(start);
  state.criterion = Criterion::penalized_likelihood;
  for (BlockState& block : state.blocks) block.noise = block.noise.copy_without_dispersion();
  SmoothObjective objective(core_problem, state);
  arma::vec gradient;
  const double value = objective.evaluate(
      shift.is_empty() ? objective.point() : arma::vec(objective.point() + shift), gradient);
  return ProtectedSexp::create_list({{"value", value}, {"gradient", gradient}});
}

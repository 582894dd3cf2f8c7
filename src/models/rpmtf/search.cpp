#include "models/rpmtf/search.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "models/rpmtf/new_records.h"
#include "models/rpmtf/new_variables.h"
#include "models/rpmtf/proposal.h"

namespace rankfold::rpmtf {
namespace {

double compute_full_penalty(const Mixture& model, const SearchOptions& options) {
  return options.component_penalty * model.observed_count();
}
double compute_entry_penalty(const Mixture& model, const SearchOptions& options) {
  return options.entry_penalty_fraction * compute_full_penalty(model, options);
}

// Runs sweeps until the ELBO exceeds `threshold`, or linear extrapolation shows that it will not.
// Returns whether it did.
bool run_trial(Mixture& trial, double threshold, const SearchOptions& options) {
  for (int sweep = 0; sweep < options.max_trial_sweep_count; ++sweep) {
    const double previous_elbo = trial.elbo;
    trial.run_sweep();
    check_interrupt();
    if (trial.elbo > threshold) return true;
    if (sweep > 0 &&
        threshold - trial.elbo > options.extrapolation_horizon * (trial.elbo - previous_elbo))
      return false;
  }
  return false;
}

// Deterministic annealing: lowers the noise scale from `level` by `cooling_rate` at each step, then
// re-estimates it.
void anneal_noise(Mixture& model, double level, const SearchOptions& options) {
  arma::vec& precisions = model.variables.precisions;
  for (int step = 0; step < options.annealing_step_count; ++step) {
    level *= options.cooling_rate;
    precisions =
        arma::max(precisions, 1 / arma::square(arma::clamp(model.min_noise, level, HUGE_VAL)));
    model.update_outlier_model();
    model.fit_records(true);
    model.fit_variables(true);
  }
  model.iterate_to_convergence(
      {2 * options.refit_stopping.max_sweeps, options.refit_stopping.tolerance / 2});
}

class RankSearch {
 public:
  RankSearch(Mixture& model, const SearchTask& task, const SearchOptions& options)
      : model_(model), task_(task), options_(options) {}

  // Returns whether the search stalled: see `search_rank`.
  bool run() {
    run_forward_selection();
    const bool stalled = has_plateau_ &&
                         model_.rank() < std::min(options_.base_batch_size, task_.max_rank) &&
                         arma::median(model_.variables.precisions) < options_.max_stalled_precision;
    run_backward_elimination();
    drop_excess_components(model_, task_.max_rank, options_);
    return stalled;
  }

  void run_forward_selection() {
    // Continues well beyond `max_rank`, so that passing a result's rank as `max_rank` reproduces
    // it.
    const Index rank_limit = 2 * task_.max_rank + options_.base_batch_size;
    refit_model();
    for (int move = 0; move < options_.max_move_count && model_.rank() <= rank_limit; ++move) {
      if (!try_move([&] { return try_adding_components(); }) &&
          !try_move([&] { return restart_noisy_variables(model_); }))
        return;
    }
  }

 private:
  // Returns whether `move` was applied and, after refitting, raised the ELBO by the entry penalty.
  template <typename Move>
  bool try_move(const Move& move) {
    const double threshold = model_.elbo + compute_entry_penalty(model_, options_);
    if (!move()) return false;
    refit_model();
    return model_.elbo > threshold;
  }

  void run_backward_elimination() {
    while (model_.rank() > 0) {
      const SingularTriplets components = compute_principal_components(model_);
      if (std::pow(components.values.back(), 2) >
          model_.observed_count() + options_.elimination_margin)
        return;
      Mixture trial = truncate_components(model_, components, model_.rank() - 1);
      const double penalty = has_remaining_gain_ ? compute_full_penalty(model_, options_)
                                                 : compute_entry_penalty(model_, options_);
      if (!run_trial(trial, model_.elbo - penalty, options_)) return;
      model_ = std::move(trial);
      refit_model();
    }
  }

  // Leaves one degree of freedom per variable and per record for estimating the noise.
  [[nodiscard]] Index max_added_rank() const {
    const Index slice_count =
        std::min(model_.records.row_count() - 1, model_.variables.row_count());
    return slice_count > model_.rank() ? slice_count - model_.rank() - 1 : 0;
  }

  [[nodiscard]] ResidualSpectrum compute_spectrum(const arma::mat& residuals,
                                                  double clip_limit) const {
    const Index count =
        std::min(std::max(model_.rank(), options_.base_batch_size), max_added_rank());
    return compute_residual_spectrum(model_, residuals, clip_limit, count, task_.seed);
  }

  void refit_model() {
    model_.iterate_to_convergence(options_.refit_stopping);
    if (restart_outlying_records(model_, model_.variables.mean_covariance()))
      model_.iterate_to_convergence(options_.refit_stopping);
    drop_excess_components(model_, model_.rank(), options_);
  }

  bool try_adding_components() {
    if (max_added_rank() == 0) return false;
    const LooResiduals residuals = compute_loo_residuals(model_);
    const ResidualSpectrum inlier_spectrum =
        compute_spectrum(residuals.inlier, options_.inlier_clip_limit);
    has_plateau_ = inlier_spectrum.plateau_size > options_.base_batch_size;
    has_remaining_gain_ = inlier_spectrum.gains[0] >
                          options_.min_gain_fraction * compute_entry_penalty(model_, options_);
    return (cluster_trial_passed_ &&
            try_adding_clusters(residuals.all, options_.large_cluster_fraction,
                                inlier_spectrum.gains[0])) ||
           try_spectrum(inlier_spectrum, ProposalKind::components) ||
           try_adding_clusters(residuals.all, options_.small_cluster_fraction, -HUGE_VAL) ||
           (model_.observed_count() < options_.annealing_cell_limit &&
            try_annealing(compute_spectrum(residuals.all, options_.inlier_clip_limit)));
  }

  // Runs a trial only if the expected gain is at least `min_gain`.
  bool try_adding_clusters(const arma::mat& residuals, double clipped_fraction, double min_gain) {
    arma::vec magnitudes = arma::vectorise(arma::abs(residuals));
    double* quantile =
        magnitudes.end() - 1 - static_cast<Index>(clipped_fraction * model_.observed_count());
    std::nth_element(magnitudes.begin(), quantile, magnitudes.end());
    if (*quantile < options_.min_cluster_clip_ratio * options_.inlier_clip_limit) return false;
    const ResidualSpectrum cluster_spectrum = compute_spectrum(residuals, *quantile);
    const double effective_record_count =
        1 / arma::accu(arma::pow(cluster_spectrum.svd.left.col(0), 4));
    if (cluster_spectrum.gains[0] < min_gain ||
        effective_record_count < options_.min_cluster_record_count)
      return false;
    cluster_trial_passed_ = try_spectrum(cluster_spectrum, ProposalKind::clusters);
    return cluster_trial_passed_;
  }

  enum class ProposalKind { components, clusters };

  bool try_spectrum(const ResidualSpectrum& spectrum, ProposalKind kind) {
    const double min_gain = options_.min_gain_fraction * compute_entry_penalty(model_, options_);
    if (spectrum.gains[0] + options_.gain_slack < min_gain) return false;
    const Index batch_size = arma::accu(
        spectrum.gains > std::max(min_gain, options_.min_batch_gain_ratio * spectrum.gains[0]));
    return (batch_size > 1 && try_components(spectrum, batch_size, kind)) ||
           try_components(spectrum, 1, kind);
  }

  bool try_components(const ResidualSpectrum& spectrum, Index count, ProposalKind kind) {
    Mixture trial = append_components(model_, spectrum, count);
    if (kind == ProposalKind::clusters) {
      // Raises the noise, so that the clusters' cells become inliers again.
      trial.variables.precisions /= arma::clamp(spectrum.variances, 1, HUGE_VAL);
      trial.update_outlier_model();
    } else {
      trial.fit_variables(true);
    }
    const double threshold =
        model_.elbo + static_cast<double>(count) * compute_entry_penalty(model_, options_);
    const bool passed = run_trial(trial, threshold, options_);
    if (passed) model_ = std::move(trial);
    return passed;
  }

  // Tries each number of added components, with annealing to force them to fit.
  bool try_annealing(const ResidualSpectrum& spectrum) {
    const double noise = 1 / std::sqrt(arma::median(model_.variables.precisions));
    std::optional<Mixture> best;
    double best_elbo = model_.elbo;
    for (Index count = 0; count <= std::min(spectrum.gains.n_elem, options_.base_batch_size);
         ++count) {
      Mixture trial = append_components(model_, spectrum, count);
      trial.fit_variables(true);
      anneal_noise(trial, noise, options_);
      const double penalized_elbo = trial.elbo - static_cast<double>(std::max<Index>(count, 1)) *
                                                     compute_entry_penalty(model_, options_);
      if (!(penalized_elbo > best_elbo)) continue;
      best_elbo = penalized_elbo;
      best = std::move(trial);
    }
    if (best) model_ = std::move(*best);
    return best.has_value();
  }

  Mixture& model_;
  const SearchTask& task_;
  const SearchOptions& options_;
  // From the last residual spectrum: whether it had many equal singular values, and whether any
  // component had a sufficient expected gain.
  bool has_plateau_ = false;
  bool has_remaining_gain_ = false;
  bool cluster_trial_passed_ = true;  // the result of the last trial of clusters
};

}  // namespace

void drop_excess_components(Mixture& model, Index max_rank, const SearchOptions& options) {
  const SingularTriplets components = compute_principal_components(model);
  // A component's ELBO gain is at most half of its squared singular value.
  const Index active_count =
      arma::accu(arma::square(components.values) > 2 * compute_entry_penalty(model, options));
  if (std::min(active_count, max_rank) >= model.rank()) return;
  model = truncate_components(model, components, std::min(active_count, max_rank));
  model.iterate_to_convergence(options.refit_stopping);
}

bool search_rank(Mixture& model, const SearchTask& task, const SearchOptions& options) {
  if (model.rank() > 0 || task.initial_min_noise == 0)
    return RankSearch(model, task, options).run();
  Mixture constrained = model;
  constrained.min_noise.clamp(task.initial_min_noise, HUGE_VAL);
  RankSearch(constrained, task, options).run_forward_selection();
  constrained.min_noise = model.min_noise;
  const bool constrained_stalled = RankSearch(constrained, task, options).run();

  model.iterate_to_convergence(options.refit_stopping);
  restart_noisy_variables(model);
  const bool stalled = RankSearch(model, task, options).run();
  const double added_rank =
      static_cast<double>(constrained.rank()) - static_cast<double>(model.rank());
  if (constrained.elbo - model.elbo <=
      options.piecewise_penalty_multiplier * added_rank * compute_full_penalty(model, options))
    return stalled;
  model = std::move(constrained);
  return constrained_stalled;
}

}  // namespace rankfold::rpmtf

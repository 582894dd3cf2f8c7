#include "models/rpmtf/subsample.h"

#include <algorithm>
#include <cmath>

#include "models/rpmtf/new_records.h"
#include "models/rpmtf/new_variables.h"

namespace rankfold::rpmtf {
namespace {

// The indices of the selected records and variables.
struct Subsample {
  arma::uvec records;
  arma::uvec variables;
};

// Systematic sampling along `order`, which sorts by outlier count and not by the input's order.
arma::uvec sample_systematically(const arma::uvec& order, double requested_count) {
  const auto total = static_cast<double>(order.n_elem);
  // Omitting less than half of the slices would save no time.
  const Index count =
      2 * requested_count > total ? order.n_elem : static_cast<Index>(requested_count);
  arma::uvec indices(count);
  for (Index index = 0; index < count; ++index)
    indices[index] = order[(2 * index + 1) * order.n_elem / (2 * count)];
  return arma::sort(indices);
}

Subsample select_subsample(const Subsample& orders, double cell_count) {
  const bool is_tall = orders.records.n_elem >= orders.variables.n_elem;
  const arma::uvec shorter =
      sample_systematically(is_tall ? orders.variables : orders.records, std::sqrt(cell_count));
  const arma::uvec longer = sample_systematically(
      is_tall ? orders.records : orders.variables,
      std::max(cell_count / static_cast<double>(shorter.n_elem), std::sqrt(cell_count)));
  return is_tall ? Subsample{longer, shorter} : Subsample{shorter, longer};
}

bool is_subsample_sufficient(const Mixture& model, const Table& table, bool stalled,
                             const SearchOptions& options) {
  const double observed_fraction =
      model.observed_count() / static_cast<double>(model.weights.n_elem);
  const auto has_enough_slices = [&](Role role) {
    const Index count = model.table.slice_count(role);
    const double min_count = std::max(
        stalled ? options.min_stalled_slice_count : 0,
        options.min_slices_per_component * static_cast<double>(model.rank()) / observed_fraction);
    return count == table.slice_count(role) || static_cast<double>(count) >= min_count;
  };
  return has_enough_slices(Role::records) && has_enough_slices(Role::variables);
}

// Extends `model` from the subsample `from` to the larger subsample `to`.
Mixture extend_to_subsample(Mixture model, const Table& table, const arma::vec& min_noise,
                            const Subsample& from, const Subsample& to) {
  const Table extended = table.select_slices(Role::records, to.records);
  if (to.records.n_elem > from.records.n_elem) {
    const arma::mat loading_covariance = model.variables.mean_covariance();
    model = score_records(extended.select_slices(Role::variables, from.variables), std::move(model),
                          loading_covariance);
  }
  if (to.variables.n_elem == from.variables.n_elem) return model;
  return score_variables(extended.select_slices(Role::variables, to.variables), std::move(model),
                         min_noise(to.variables));
}

}  // namespace

Parameters create_rank_zero_parameters(const Table& table, const arma::vec& min_noise) {
  Parameters initial;
  initial.min_noise = min_noise;
  initial.records.reset_to_prior(table.slice_count(Role::records));
  initial.variables.reset_to_prior(table.slice_count(Role::variables));
  initial.variables.moments.zeros();
  return initial;
}

InitialFit search_on_subsamples(const Table& table, const arma::vec& min_noise,
                                const SearchTask& task, const SearchOptions& options) {
  const auto create_initial_model = [](const Table& data, const arma::vec& noise_floor) {
    Mixture initial(data, create_rank_zero_parameters(data, noise_floor));
    initial.update_outlier_model();
    return initial;
  };
  Mixture model = create_initial_model(table, min_noise);
  const Subsample orders{arma::stable_sort_index(model.records.outlier_counts),
                         arma::stable_sort_index(model.variables.outlier_counts)};
  const double observed_fraction =
      model.observed_count() / static_cast<double>(model.weights.n_elem);
  double cell_count =
      options.initial_subsample_cell_count / (observed_fraction * observed_fraction);
  Subsample subsample = select_subsample(orders, cell_count);
  model = create_initial_model(table.select_slices(Role::records, subsample.records)
                                   .select_slices(Role::variables, subsample.variables),
                               min_noise(subsample.variables));
  while (!is_subsample_sufficient(model, table, search_rank(model, task, options), options)) {
    const Subsample larger =
        select_subsample(orders, cell_count *= options.subsample_growth_factor);
    model = extend_to_subsample(std::move(model), table, min_noise, subsample, larger);
    subsample = larger;
  }
  const bool is_full = model.table.values->n_elem == table.values->n_elem;
  return {extend_to_subsample(std::move(model), table, min_noise, subsample,
                              select_subsample(orders, HUGE_VAL)),
          is_full ? InitialFitMethod::full : InitialFitMethod::subsampled};
}

}  // namespace rankfold::rpmtf

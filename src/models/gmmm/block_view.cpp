#include <algorithm>

#include "models/gmmm/state.h"
#include "support/threads.h"

namespace rankfold::gmmm {

BlockView::BlockView(const Problem& problem, const State& state, Index block)
    : block_(problem.blocks[block]),
      state_(state),
      index_(block),
      components_(state.find_active_components(block)) {
  model_.weights = arma::join_cols(state.get_block_weights(block)(components_),
                                   state.blocks[block].effect_weights);
  const bool has_covariance =
      std::any_of(block_.modes.begin(), block_.modes.end(),
                  [&](Index mode) { return state.covariances[mode] != nullptr; });
  if (!has_covariance) return;
  model_.add_covariance = [this](Index position, Index first, Output packed) {
    const Index* rows = block_.rows[position].memptr() + first;
    const Covariance* mode_covariance = covariance(position);
    if (mode_covariance == nullptr) return;
    mode_covariance->for_each_pair(find_columns(mode_covariance->ids, get_column_ids(position)),
                                   [&](Index a, Index b, Input stored) {
                                     double* target = packed.column(get_packed_index(a, b));
                                     const Index stride = stored.rows == 1 ? 0 : 1;
                                     for (Index level = 0; level < packed.rows; ++level)
                                       target[level] += stored.data[stride * rows[level]];
                                   });
  };
}

arma::mat BlockView::build_factor(Index position) const {
  const arma::uvec& rows = block_.rows[position];
  const arma::mat& means = state_.means[block_.modes[position]];
  const Index rank = components_.n_elem;
  arma::mat out(rows.n_elem, weights().n_elem, arma::fill::none);
  parallel_for(out.n_cols, 12 * static_cast<double>(out.n_elem), [&](Index column) {
    double* target = out.colptr(column);
    if (column >= rank && block_.effects[column - rank].position != position) {
      const arma::mat& known = block_.effects[column - rank].known[position];
      known.is_empty() ? std::fill_n(target, rows.n_elem, 1.0)
                       : std::copy(known.begin(), known.end(), target);
      return;
    }
    const double* source = column < rank ? means.colptr(components_[column])
                                         : state_.blocks[index_].effects[column - rank].memptr();
    if (block_.has_identity_rows[position]) {
      std::copy_n(source, rows.n_elem, target);
    } else {
      std::transform(rows.begin(), rows.end(), target, [&](Index row) { return source[row]; });
    }
  });
  return out;
}

const Kruskal& BlockView::model() const {
  while (model_.factors.size() < block_.order())
    model_.factors.push_back(build_factor(model_.factors.size()));
  return model_;
}

std::vector<ColumnId> BlockView::get_column_ids(Index position) const {
  std::vector<ColumnId> ids(weights().n_elem, kNoColumn);
  for (Index column = 0; column < components_.n_elem; ++column)
    ids[column] = state_.ids[components_[column]];
  for (Index effect = 0; effect < block_.effects.size(); ++effect) {
    if (block_.effects[effect].position == position)
      ids[components_.n_elem + effect] = block_.effects[effect].id;
  }
  return ids;
}

arma::vec BlockView::get_scales(Index position) const {
  const arma::vec& scales = state_.blocks[index_].noise.scales(position);
  return block_.coverage.empty() || scales.is_empty() ? scales : scales % block_.coverage[position];
}

arma::mat BlockView::sum_outer_products(Index position) const {
  const arma::mat& factor = model().factors[position];
  if (get_scales(position).is_empty()) return compute_cross_product(factor, factor);
  return compute_cross_product(factor, factor.each_col() % get_scales(position));
}

arma::mat BlockView::sum_covariances(Index position) const {
  const Covariance* mode_covariance = covariance(position);
  if (mode_covariance == nullptr) return arma::zeros(weights().n_elem, weights().n_elem);
  arma::vec row_weights(state_.means[block_.modes[position]].n_rows, arma::fill::zeros);
  row_weights(block_.rows[position]) = get_scales(position);
  return mode_covariance->compute_weighted_sum(
      find_columns(mode_covariance->ids, get_column_ids(position)), row_weights);
}

arma::vec BlockView::compute_traces(Index position, const arma::mat& matrix) const {
  const arma::uvec& rows = block_.rows[position];
  const Covariance* mode_covariance = covariance(position);
  const arma::vec row_traces =
      mode_covariance == nullptr
          ? arma::vec{0.0}
          : mode_covariance->compute_traces(
                find_columns(mode_covariance->ids, get_column_ids(position)), matrix);
  return row_traces.n_elem == 1 ? arma::vec(rows.n_elem, arma::fill::value(row_traces[0]))
                                : arma::vec(row_traces(rows));
}

}  // namespace rankfold::gmmm

#include "models/gmmm/high_missing_rows.h"

#include "support/threads.h"

namespace rankfold::gmmm {

void HighMissingRows::add(const Block& block, const Noise& noise, const BlockView& view,
                          const NormalEquations& equations, const arma::uvec& targets) {
  const Index position = equations.position;
  if (!block.has_high_missing_levels(position) || view.weights().is_empty()) return;
  const HighMissingLevels& high_missing = block.high_missing[position];
  Kruskal model{view.model().factors, view.weights()};
  model.factors[position] = arma::mat(model.factors[position].rows(high_missing.levels));
  Pass pass = noise.create_pass(Sums::normal);
  pass.rules = {CellRule{}};
  pass.scales[position] = arma::mat(pass.scales[position].rows(high_missing.levels));
  Workspace workspace;
  const RowSystems systems = high_missing.data->visit(model, pass, position, workspace);
  arma::mat packed = systems.sums.tail_cols(get_packed_size(model.rank())) -
                     compute_product(view.get_scales(position)(high_missing.levels),
                                     pack_symmetric(equations.gram_of_means));
  packed.each_row() %= pack_symmetric(compute_product(model.weights, model.weights.t()));
  corrections_.push_back({block.rows[position](high_missing.levels), targets, std::move(packed)});
  rows_ = arma::unique(arma::join_cols(rows_, corrections_.back().rows));
}

void HighMissingRows::correct_equations(const arma::mat& means, arma::mat& gram,
                                        arma::mat& right_side) const {
  for (const GramCorrection& correction : corrections_) {
    arma::uvec indices = correction.rows;
    indices.transform([&](Index row) {
      return std::lower_bound(rows_.begin(), rows_.end(), row) - rows_.begin();
    });
    const arma::uvec free = arma::find(correction.targets != kNoColumn);
    parallel_for(free.n_elem, 16 * static_cast<double>(correction.packed.n_elem), [&](Index index) {
      const Index a = correction.targets[free[index]];
      for (const Index other : free) {
        const Index b = correction.targets[other];
        const double* entries = correction.packed.colptr(get_packed_index(free[index], other));
        for (Index level = 0; level < indices.n_elem; ++level) {
          right_side.at(indices[level], a) += entries[level] * means.at(indices[level], b);
          if (b <= a) gram.at(indices[level], get_packed_index(a, b)) += entries[level];
        }
      }
    });
  }
}

}  // namespace rankfold::gmmm

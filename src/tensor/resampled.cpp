#include "tensor/resampled.h"

namespace rankfold {

ResampledCells::ResampledCells(const Cells& source, Index mode, const arma::vec& counts)
    : Cells(source.dimensions()),
      source_(source),
      mode_(mode),
      roots_(arma::sqrt(counts)),
      inverse_roots_(roots_ / arma::clamp(counts, 1, arma::datum::inf)) {
  for (const Index length : dimensions()) scales_.emplace_back(length, 1, arma::fill::ones);
  scales_[mode] = counts;
}

arma::mat ResampledCells::compute_mttkrp(const Factors& factors, Index mode,
                                         Workspace& workspace) const {
  Factors scaled_factors = factors;
  scaled_factors[mode_].each_col() %= roots_;
  arma::mat sums = source_.compute_mttkrp(scaled_factors, mode, workspace);
  if (mode == mode_) sums.each_col() %= roots_;
  return sums;
}

RowSystems ResampledCells::visit(const Kruskal& model, const Pass& pass, Index mode,
                                 Workspace& workspace) const {
  Kruskal unscaled_model = model;
  unscaled_model.factors[mode_].each_col() %= inverse_roots_;
  Pass weighted_pass = pass;
  weighted_pass.scales = scales_;
  RowSystems systems = source_.visit(unscaled_model, weighted_pass, mode, workspace);
  for (Index column = 0; mode == mode_ && column < systems.sums.n_cols; ++column) {
    systems.sums.col(column) %= inverse_roots_;
    if (column >= systems.rank) systems.sums.col(column) %= inverse_roots_;
  }
  return systems;
}

}  // namespace rankfold

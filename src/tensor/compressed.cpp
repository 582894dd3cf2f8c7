#include "tensor/compressed.h"

namespace rankfold {
namespace {

Dimensions get_full_dimensions(Dimensions lengths, const Factors& bases) {
  for (Index mode = 0; mode < lengths.size(); ++mode) {
    if (!bases[mode].is_empty()) lengths[mode] = bases[mode].n_rows;
  }
  return lengths;
}

}  // namespace

CompressedCells::CompressedCells(const Cells& core, Factors bases)
    : Cells(get_full_dimensions(core.dimensions(), bases)), core_(core), bases_(std::move(bases)) {}

double CompressedCells::stored_count() const {
  double cells = core_.stored_count();
  for (const arma::mat& basis : bases_) cells += static_cast<double>(basis.n_elem);
  return cells;
}

arma::mat CompressedCells::compute_mttkrp(const Factors& factors, Index mode,
                                          Workspace& workspace) const {
  Factors core_factors(order());
  for (Index other = 0; other < order(); ++other) {
    if (other == mode) continue;
    const arma::mat& basis = bases_[other];
    core_factors[other] =
        basis.is_empty() ? factors[other] : compute_cross_product(basis, factors[other]);
  }
  const arma::mat sums = core_.compute_mttkrp(core_factors, mode, workspace);
  return bases_[mode].is_empty() ? sums : compute_product(bases_[mode], sums);
}

}  // namespace rankfold

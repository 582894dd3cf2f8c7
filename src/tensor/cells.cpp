#include "tensor/cells.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace rankfold {

bool Workspace::is_cache_valid(CacheContent content, const Factors& factors, Index mode) const {
  const auto is_equal = [](const arma::mat& a, const arma::mat& b) {
    return arma::size(a) == arma::size(b) && std::equal(a.begin(), a.end(), b.begin());
  };
  return cached_content == content && !dropped.contains(mode) &&
         std::equal(contracted_factors.begin(), contracted_factors.end(),
                    factors.data() + dropped.first, is_equal);
}

void Workspace::update_cache_key(CacheContent content, const Factors& factors, ModeRange modes) {
  cached_content = content;
  dropped = modes;
  contracted_factors.assign(factors.data() + modes.first, factors.data() + modes.last);
}

RowSystems Cells::visit(const Kruskal& /*model*/, const Pass& /*pass*/, Index /*mode*/,
                        Workspace& /*workspace*/) const {
  throw std::logic_error("this kind of Cells does not support visit()");
}

double Cells::size() const {
  double cells = 1;
  for (const Index length : dimensions_) cells *= static_cast<double>(length);
  return cells;
}

DataSummary summarize_values(double cells, const std::function<ScanSums(double)>& scan) {
  const ScanSums sums = scan(1);
  DataSummary summary{std::sqrt(sums.squares), sums.max_magnitude, cells - sums.missing};
  const bool squares_out_of_range = sums.max_magnitude > 1e100 || sums.max_magnitude < 1e-100;
  if (squares_out_of_range && std::isnormal(sums.max_magnitude)) {
    summary.norm = sums.max_magnitude * std::sqrt(scan(1 / sums.max_magnitude).squares);
  }
  return summary;
}

arma::mat contract_weights(const Cells& data, const Factors& factors, Index mode,
                           Workspace& workspace) {
  Kruskal dummy_model;
  for (const Index length : data.dimensions()) dummy_model.factors.emplace_back(length, 1);
  Pass pass{{{Loss::imputed}}, Sums::right_side, Response::curvature, true, &factors};
  return data.visit(dummy_model, pass, mode, workspace).sums;
}

// Along the last mode, a sparse tensor's cells are visited in storage order.
std::unique_ptr<Cells> store_responses(const Cells& data, const Kruskal& model, Pass pass,
                                       arma::vec& memory) {
  memory.set_size(static_cast<Index>(data.stored_count()));
  pass.responses = memory.memptr();
  Workspace workspace;
  static_cast<void>(data.visit(model, pass, data.order() - 1, workspace));
  return data.clone_with_values(memory.memptr());
}

std::vector<arma::vec> compute_slice_weights(const Cells& data, ModeRange modes) {
  Factors ones;
  for (const Index length : data.dimensions()) ones.emplace_back(length, 1, arma::fill::ones);
  Workspace workspace;
  std::vector<arma::vec> weights;
  for (Index mode = modes.first; mode < modes.last; ++mode)
    weights.emplace_back(contract_weights(data, ones, mode, workspace));
  return weights;
}

CellSums add_totals(const std::vector<CellSums>& parts) {
  CellSums total;
  for (const CellSums& part : parts) total += part;
  return total;
}

}  // namespace rankfold

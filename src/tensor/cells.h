#ifndef RANKFOLD_TENSOR_CELLS_H
#define RANKFOLD_TENSOR_CELLS_H

// A dense or sparse data tensor, and the two operations that every model is built from.

#include <array>
#include <memory>
#include <vector>

#include "tensor/kruskal.h"

namespace rankfold {

// What a pass over the cells accumulates for each row of a mode.
enum class Sums {
  none,        // only the totals
  right_side,  // the responses, contracted with the other modes' factors
  normal,      // also the curvatures, contracted with the other modes' second moments
};

struct Pass {
  std::vector<CellRule> rules = {CellRule{}};  // one, or one per level of the last mode
  Sums sums = Sums::normal;
  Response response = Response::working;
  // Allows reuse of the previous pass's weights, where that avoids reading the data.
  bool reuse_weights = false;
  const Factors* probe = nullptr;  // if set, contracted instead of the model's factors
  double* state = nullptr;         // Loss::admm: one value per cell of a dense tensor
  // Empty, or one column per mode. A cell's scale is the product of its levels' scales: see
  // `TileSide`.
  Factors scales = {};
  bool needs_residual_sums = false;  // whether to accumulate each row's residual sum
  double* responses = nullptr;       // see `store_responses`

  // Whether all rules are in single precision. So are then the products with second moments, and
  // all those of a sparse tensor.
  [[nodiscard]] bool is_single_precision() const {
    return std::all_of(rules.begin(), rules.end(), std::mem_fn(&CellRule::is_single_precision));
  }
  // The number of accumulated columns, without and with the packed Gram matrices.
  [[nodiscard]] Index count_right_sides(const Kruskal& model) const {
    if (sums == Sums::none) return 0;
    return probe != nullptr ? probe->front().n_cols : model.rank();
  }
  [[nodiscard]] Index count_columns(const Kruskal& model) const {
    return count_right_sides(model) + (sums == Sums::normal ? get_packed_size(model.rank()) : 0);
  }
};

// The approximate cost of applying a rule to one cell, in multiply-adds.
constexpr Index kRuleCost = 16;

// The normal equations of a mode's rows, excluding the model's component weights.
struct RowSystems {
  arma::mat sums;  // the right-hand sides, the packed Gram matrices, and the residual sums
  Index rank = 0;
  CellSums total;
  bool has_residual_sums = false;

  [[nodiscard]] Input right_side() const { return as_input(sums).column_range(0, rank); }
  [[nodiscard]] Input gram() const {
    return as_input(sums).column_range(rank, sums.n_cols - rank - (has_residual_sums ? 1 : 0));
  }
  [[nodiscard]] arma::vec residual_sums() const { return sums.tail_cols(1); }
};

// One caller's scratch memory, and a cached partial contraction that several modes can share.
struct Workspace {
  enum class CacheContent { none, data, responses };

  // Whether `partial[slot]` is `content` contracted with `factors`, in modes other than `mode`.
  [[nodiscard]] bool is_cache_valid(CacheContent content, const Factors& factors, Index mode) const;
  void update_cache_key(CacheContent content, const Factors& factors, ModeRange modes);

  // Set if the modes are updated cyclically, with no extrapolation between sweeps.
  bool is_cyclic = false;
  // For `compute_mttkrp`. A dense tensor then keeps a copy of its values, of half their size.
  bool is_single_precision = false;
  CacheContent cached_content = CacheContent::none;
  ModeRange dropped;
  Factors contracted_factors;  // the factors of `dropped`
  CellSums total;
  Index slot = 0;
  std::array<arma::mat, 2> partial;
  // By slot: the Khatri-Rao products of its retained and dropped modes.
  std::array<std::array<arma::mat, 2>, 2> operand;
};

struct DataSummary {
  double norm = 0;  // over observed cells, before scaling
  double max_magnitude = 0;
  double observed_count = 0;
};

class Cells {
 public:
  explicit Cells(Dimensions dimensions) : dimensions_(std::move(dimensions)) {}
  virtual ~Cells() = default;
  Cells(const Cells&) = delete;
  Cells& operator=(const Cells&) = delete;

  [[nodiscard]] const Dimensions& dimensions() const { return dimensions_; }
  [[nodiscard]] Index order() const { return dimensions_.size(); }
  [[nodiscard]] double size() const;
  // Every value is multiplied by this when read, which avoids overflow and underflow without a
  // copy.
  [[nodiscard]] double scale() const { return scale_; }
  void set_scale(double scale) { scale_ = scale; }

  // Scans the data.
  [[nodiscard]] virtual DataSummary compute_summary() const = 0;
  // The number of cells that `compute_mttkrp` reads.
  [[nodiscard]] virtual double stored_count() const = 0;

  // Whether every observed cell is stored explicitly, as `clone_with_values` requires.
  [[nodiscard]] virtual bool is_fully_stored() const { return false; }
  [[nodiscard]] virtual std::unique_ptr<Cells> clone_with_values(const double* /*values*/) const {
    return nullptr;
  }

  // Whether a workspace with `is_cyclic` needs fewer passes at this rank.
  [[nodiscard]] virtual bool is_cyclic_faster(Index /*rank*/) const { return false; }

  // The unfolding times the Khatri-Rao product of the other factors. Requires data without NaN.
  [[nodiscard]] virtual arma::mat compute_mttkrp(const Factors& factors, Index mode,
                                                 Workspace& workspace) const = 0;
  // Evaluates the model at each observed cell, and accumulates the sums that `pass` specifies. A
  // tensor that has no cells of its own throws.
  [[nodiscard]] virtual RowSystems visit(const Kruskal& model, const Pass& pass, Index mode,
                                         Workspace& workspace) const;

 private:
  Dimensions dimensions_;
  double scale_ = 1;
};

// Summarizes the data; `scan(scale)` returns the sums of the values multiplied by `scale`.
DataSummary summarize_values(double cells, const std::function<ScanSums(double)>& scan);
// The MTTKRP of the observed cells' weights.
arma::mat contract_weights(const Cells& data, const Factors& factors, Index mode,
                           Workspace& workspace);
// Returns the responses of `pass` as a tensor that views `memory`. Requires
// `data.is_fully_stored()`.
std::unique_ptr<Cells> store_responses(const Cells& data, const Kruskal& model, Pass pass,
                                       arma::vec& memory);
// For each mode in `modes`, the total weight of the observed cells in each slice.
std::vector<arma::vec> compute_slice_weights(const Cells& data, ModeRange modes);
// Sums the tasks' totals in a fixed order.
CellSums add_totals(const std::vector<CellSums>& parts);

}  // namespace rankfold

#endif

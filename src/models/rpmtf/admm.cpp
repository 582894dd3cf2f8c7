#include "models/rpmtf/admm.h"

#include <algorithm>
#include <cmath>

#include "support/monitor.h"

namespace rankfold {
namespace {

constexpr double kStepDivisor = 1.3;
constexpr double kFastStepDivisor = 1.8;
constexpr double kMaxStableFractionDrop = 0.01;  // in the fraction of residuals below the step size
constexpr double kMinStepSize = 1e-3;            // below it, IRLS is faster
// If a smaller fraction of the residuals is below the step size, the step size is below the noise.
constexpr double kMinUnclippedFraction = 0.2;
constexpr Index kMinOversampling = 3;
constexpr Index kMinIterationCount = 12;
constexpr Index kMaxIterationCount = 200;

// Proximal operator: minimizes (x - value)^2 / 2 + 1.5 weight x^(2/3) over x.
double shrink_singular_value(double value, double weight) {
  if (value <= 2 * std::pow(weight, 0.75)) return 0;
  double x = value;
  for (int iteration = 0; iteration < 30; ++iteration) x = value - weight / std::cbrt(x);
  return x;
}

class AdmmSolver {
 public:
  AdmmSolver(const DenseCells& data, const AdmmOptions& options)
      : data_(data),
        options_(options),
        random_(options.seed),
        full_rank_(std::min(data.dimensions()[0], data.dimensions()[1])),
        target_(data.dimensions()[0], data.dimensions()[1], arma::fill::none),
        step_size_(std::max(options.range, 3.0)) {
    // The first iteration clips the data around its median.
    model_.factors = {arma::mat(target_.n_rows, 1, arma::fill::value(options.centre)),
                      arma::mat(target_.n_cols, 1, arma::fill::ones)};
    directions_.set_size(target_.n_cols, 0);
    resize_directions(options.max_rank ? *options.max_rank + 2 : 2 * kMinOversampling);
  }

  SingularTriplets run() {
    Monitor monitor({kMaxIterationCount, 0});
    Index stable_iteration_count = 0;
    Index highest_rank = 0;
    double previous_unclipped_fraction = 1;
    for (double step_ratio = 0; monitor.is_running();) {
      const CellSums sums = update_target(step_ratio);
      const double unclipped_fraction = sums.count / options_.observed_count;
      const bool can_stop =
          monitor.sweep_count() >= kMinIterationCount &&
          (step_size_ < kMinStepSize || unclipped_fraction < kMinUnclippedFraction);
      apply_proximal_operator();
      monitor.record_objective(sums.loss);
      // The step size is held constant while the rank increases.
      const bool rank_increased = low_rank_.values.n_elem > highest_rank;
      highest_rank = std::max(highest_rank, low_rank_.values.n_elem);
      if (can_stop && !rank_increased) break;
      // It decreases faster while the unclipped fraction is stable.
      const bool fraction_dropped =
          unclipped_fraction < previous_unclipped_fraction - kMaxStableFractionDrop;
      stable_iteration_count = rank_increased || fraction_dropped ? 0 : stable_iteration_count + 1;
      previous_unclipped_fraction = unclipped_fraction;
      step_ratio =
          rank_increased ? 1 : 1 / (stable_iteration_count >= 2 ? kFastStepDivisor : kStepDivisor);
      step_size_ *= step_ratio;
    }
    return low_rank_;
  }

 private:
  [[nodiscard]] double shrinkage_weight() const { return step_size_ * options_.penalty_weight; }

  void resize_directions(Index requested_count) {
    const Index count = std::min(requested_count, full_rank_);
    if (count > directions_.n_cols) {
      directions_ = arma::join_rows(
          directions_, random_.draw_uniform(target_.n_cols, count - directions_.n_cols));
    }
    directions_.resize(target_.n_cols, count);
    // Redraws the directions that rounding has reduced to zero.
    for (const Index column : arma::uvec(arma::find(compute_column_norms(directions_) == 0))) {
      directions_.col(column) = random_.draw_uniform(target_.n_cols, 1);
    }
    orthonormalize(directions_);
  }

  // `target_` is the model plus the residuals clipped at the step size. It also encodes the
  // Lagrange multiplier, so it is the only array as large as the data. The same pass multiplies it
  // by `directions_`.
  CellSums update_target(double step_ratio) {
    const Factors test_matrices{arma::mat(0, directions_.n_cols), directions_};
    Pass pass{{{Loss::admm, 1, 1, step_size_, step_ratio}}, Sums::right_side};
    pass.probe = &test_matrices;
    pass.state = target_.memptr();
    RowSystems systems = data_.visit(model_, pass, 0, workspace_);
    basis_ = std::move(systems.sums);
    return systems.total;
  }

  // Computes the leading singular triplets of `target_` by one step of subspace iteration, and
  // shrinks the singular values.
  void apply_proximal_operator() {
    SingularTriplets svd = refine_singular_vectors();
    // If every direction is retained, the rank may be higher: the subspace is doubled within this
    // iteration.
    while (!options_.max_rank && count_retained(svd) == directions_.n_cols &&
           directions_.n_cols < full_rank_) {
      directions_ = svd.right;
      resize_directions(2 * directions_.n_cols);
      basis_ = compute_product(target_, directions_);
      svd = refine_singular_vectors();
    }
    const Index rank = std::min(count_retained(svd), options_.max_rank.value_or(full_rank_));
    low_rank_ = {svd.left.head_cols(rank), arma::vec(svd.values.memptr(), rank),
                 svd.right.head_cols(rank)};
    for (double& value : low_rank_.values) value = shrink_singular_value(value, shrinkage_weight());
    model_ = {{low_rank_.left, low_rank_.right}, low_rank_.values};
    directions_ = std::move(svd.right);
    resize_directions(options_.max_rank ? directions_.n_cols
                                        : rank + std::max(kMinOversampling, rank / 4));
  }

  [[nodiscard]] SingularTriplets refine_singular_vectors() const {
    return compute_truncated_svd(target_, Side::rows, basis_, 0);
  }

  [[nodiscard]] Index count_retained(const SingularTriplets& svd) const {
    return std::count_if(svd.values.begin(), svd.values.end(), [&](double value) {
      return shrink_singular_value(value, shrinkage_weight()) > 0;
    });
  }

  const DenseCells& data_;
  const AdmmOptions& options_;
  Random random_;
  Index full_rank_;
  arma::mat target_;
  double step_size_;
  Kruskal model_;
  SingularTriplets low_rank_;
  arma::mat directions_;
  arma::mat basis_;
  Workspace workspace_;
};

}  // namespace

SingularTriplets decompose_by_admm(const DenseCells& data, const AdmmOptions& options) {
  return AdmmSolver(data, options).run();
}

}  // namespace rankfold

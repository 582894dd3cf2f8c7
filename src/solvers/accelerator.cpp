#include "solvers/accelerator.h"

#include <algorithm>
#include <utility>

#include "solvers/rows.h"
#include "support/threads.h"
#include "tensor/kruskal.h"

namespace rankfold {
namespace {

constexpr Index kHistorySize = 8;
// A rejection within this many proposals is a failure of Anderson acceleration, which switches to
// momentum. A later one only restarts it.
constexpr Index kMaxFailedStreak = 2;
constexpr Index kMaxMomentumStreak = 30;

}  // namespace

Index Accelerator::record_differences(const arma::vec& point, const arma::vec& image) {
  const Index slot = difference_count_++ % kHistorySize;
  parallel_ranges(
      image.n_elem, 1 << 13, 30 * static_cast<double>(image.n_elem), [&](Index first, Index count) {
        for (Index i = first; i < first + count; ++i) {
          const double step = image[i] - point[i];
          step_changes_.at(i, slot) = latest_.at(i, 1) =
              step - std::exchange(latest_.at(i, 0), step);
          image_changes_.at(i, slot) = image[i] - std::exchange(last_image_[i], image[i]);
        }
      });
  return slot;
}

arma::mat Accelerator::solve_anderson_coefficients(const arma::vec& projections) const {
  const arma::mat gram = gram_.submat(0, 0, projections.n_elem - 1, projections.n_elem - 1);
  arma::mat coefficients(1, projections.n_elem, arma::fill::zeros);
  solve_rows(as_input(pack_symmetric(gram)), as_input(arma::mat(projections.t())),
             {1e-10 * gram.diag()}, coefficients);
  return coefficients.t();
}

std::optional<arma::vec> Accelerator::propose_point(const arma::vec& point,
                                                    const arma::vec& image) {
  if (point.n_elem != image.n_elem || image.is_empty()) {
    *this = {};
    return {};
  }
  if (last_image_.n_elem != image.n_elem) {
    *this = {};
    last_image_ = image;
    latest_ = arma::repmat(image - point, 1, 2);
    image_changes_.set_size(image.n_elem, kHistorySize);
    step_changes_.set_size(image.n_elem, kHistorySize);
    gram_.zeros(kHistorySize, kHistorySize);
    return {};
  }
  const Index slot = record_differences(point, image);
  const Index used = std::min(difference_count_, kHistorySize);
  arma::mat inner_products(used, 2);
  contract({as_input(step_changes_).column_range(0, used), nullptr}, Side::columns,
           as_input(latest_), as_output(inner_products));
  gram_.col(slot).head(used) = inner_products.col(1);
  gram_.row(slot).head(used) = inner_products.col(1).t();
  if (method_ == Method::momentum && streak_ >= kMaxMomentumStreak) {
    method_ = Method::anderson;
    streak_ = 0;
  }
  const auto streak = static_cast<double>(++streak_);
  if (method_ == Method::momentum)
    return arma::vec(image + (streak + 2) / (streak + 3) * image_changes_.col(slot));
  arma::vec proposal(image.n_elem, arma::fill::none);
  contract({as_input(image_changes_).column_range(0, used), nullptr}, Side::rows,
           as_input(solve_anderson_coefficients(inner_products.col(0))), as_output(proposal));
  proposal = image - proposal;
  return proposal;
}

void Accelerator::reject_proposal() {
  const bool failed = method_ == Method::anderson && streak_ <= kMaxFailedStreak;
  if (method_ == Method::anderson) difference_count_ = 0;
  method_ = failed ? Method::momentum : Method::anderson;
  streak_ = 0;
}

}  // namespace rankfold

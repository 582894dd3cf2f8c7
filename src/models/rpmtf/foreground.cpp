#include "models/rpmtf/foreground.h"

#include <array>
#include <cmath>

#include "solvers/rows.h"
#include "support/threads.h"

namespace rankfold::rpmtf {
namespace {

#include "kernels/densities.h"

// The prior is estimated on evenly spaced frames with about this many pixels in all.
constexpr Index kEstimationPixelCount = 400000;
constexpr int kEstimationSweepCount = 6;
constexpr int kClassificationSweepCount = 3;
constexpr int kNewtonStepCount = 12;
// The sums of the neighbours' probabilities are rounded to this many steps per neighbour.
constexpr Index kStepsPerNeighbor = 4;
constexpr Index kBinCount = 8 * kStepsPerNeighbor + 1;
// The approximate cost of one pixel, in multiply-adds.
constexpr double kPixelCost = 200;

struct IsingPrior {
  double field = 0;
  double coupling = 0;
  // Multiplies the log likelihood ratios, since neighbours with correlated noise repeat each other.
  double evidence_weight = 1;
};

// For each binned sum of neighbours: the number of pixels, and their expected number of outliers.
using NeighborCounts = arma::mat::fixed<kBinCount, 2>;

// Both matrices have a border of zeros.
struct Frame {
  arma::fmat ratios;  // of the likelihoods of outlier and inlier
  arma::fmat probabilities;
};

// The ratio of outlier to inlier density of each pixel, and its standardized residual. Both are
// means over the channels, any of which can be the outlier.
class PixelScorer {
 public:
  PixelScorer(const DenseCells& frames, const FrameShape& shape, const StoredMixture& mixture)
      : frames_(frames),
        shape_(shape),
        mixture_(mixture),
        loadings_(mixture.parameters.variables.means()),
        scores_(mixture.parameters.records.means().t()),
        inverse_scales_(1 / mixture.standardization.scales),
        precision_roots_(arma::sqrt(mixture.parameters.variables.precisions)),
        density_ratios_(
            1 / (mixture.parameters.outlier_scale * kStudentPeakDensity * precision_roots_)) {}

  // Reads the `height` cells of a frame from `first` on.
  [[nodiscard]] const double* read_column(Index frame, Index first, arma::vec& buffer) const {
    return frames_.matrix().read({first, frame, shape_.height, 1}, buffer).data;
  }

  // The probabilities are the classes without the Ising prior. `residuals` may be null.
  [[nodiscard]] Frame score_frame(Index frame, arma::fmat* residuals) const {
    const arma::fmat zeros(shape_.height + 2, shape_.width + 2, arma::fill::zeros);
    Frame result{zeros, zeros};
    if (residuals != nullptr) *residuals = zeros;
    const double min_ratio =
        kFlagProbability / (1 - kFlagProbability) / mixture_.parameters.outlier_odds;
    const double channel_weight = 1 / static_cast<double>(shape_.channel_count);
    const arma::vec means = compute_product(loadings_, scores_.col(frame));
    arma::mat sums(shape_.height, 2);
    arma::vec buffer;
    for (Index column = 0; column < shape_.width; ++column) {
      sums.zeros();
      for (Index channel = 0; channel < shape_.channel_count; ++channel) {
        const Index first = (channel * shape_.width + column) * shape_.height;
        add_cells(read_column(frame, first, buffer), first, means, sums);
      }
      for (Index row = 0; row < shape_.height; ++row) {
        const double ratio = sums.at(row, 0) * channel_weight;
        const bool is_outlier = ratio > min_ratio;
        result.ratios.at(row + 1, column + 1) = static_cast<float>(std::min(ratio + 1e-37, 1e37));
        result.probabilities.at(row + 1, column + 1) = is_outlier ? 1 : 0;
        if (residuals != nullptr && !is_outlier)
          residuals->at(row + 1, column + 1) = static_cast<float>(sums.at(row, 1));
      }
    }
    return result;
  }

 private:
  void add_cells(const double* values, Index first, const arma::vec& means, arma::mat& sums) const {
    const double inverse_scale = 1 / mixture_.parameters.outlier_scale;
    const double* centres = mixture_.standardization.centres.memptr() + first;
    for (Index row = 0, cell = first; row < sums.n_rows; ++row, ++cell) {
      const double x = (values[row] - centres[row]) * inverse_scales_[cell];
      // A missing cell says nothing, and one whose square would overflow is an outlier.
      if (!(std::abs(x) < 1e50)) {
        sums.at(row, 0) += std::isnan(x) ? 1 : HUGE_VAL;
        continue;
      }
      const double residual = (x - means[cell]) * precision_roots_[cell];
      const double density =
          compute_outlier_density(1 / (1 + x * x * inverse_scale * inverse_scale));
      sums.at(row, 0) +=
          density * density_ratios_[cell] * compute_student_decay(residual * residual);
      sums.at(row, 1) += residual;
    }
  }

  const DenseCells& frames_;
  FrameShape shape_;
  const StoredMixture& mixture_;
  arma::mat loadings_;
  arma::mat scores_;
  arma::vec inverse_scales_;
  arma::vec precision_roots_;
  arma::vec density_ratios_;  // the scale of the outlier density, over the inliers' peak
};

// Calls `visit(index, sum)` with the sum of each pixel's neighbours. The previous column is read
// after its visits.
template <typename Visitor>
void visit_neighborhoods(const arma::fmat& values, const Visitor& visit) {
  const Index height = values.n_rows;
  for (Index column = 1; column + 1 < values.n_cols; ++column) {
    const float* left = values.colptr(column - 1);
    const float* middle = left + height;
    const float* right = middle + height;
    float above = 0;
    for (Index row = 1; row + 1 < height; ++row) {
      const float sides = left[row] + right[row];
      const float own = middle[row];
      visit(column * height + row,
            above + sides + (left[row + 1] + middle[row + 1] + right[row + 1]));
      above = sides + own;
    }
  }
}

NeighborCounts update_probabilities(Frame& frame, const IsingPrior prior) {
  NeighborCounts counts(arma::fill::zeros);
  const float* ratios = frame.ratios.memptr();
  float* probabilities = frame.probabilities.memptr();
  Index skipped_count = 0;
  visit_neighborhoods(frame.probabilities, [&](Index index, float sum) {
    const float steps = kStepsPerNeighbor * sum + 0.5F;
    // Most pixels resemble inliers, and have no outlying neighbour.
    if (steps < 1 && ratios[index] < 1) {
      probabilities[index] = 0;
      ++skipped_count;
      return;
    }
    const double log_odds =
        prior.field + prior.coupling * sum + prior.evidence_weight * std::log(ratios[index]);
    probabilities[index] = 1 / (1 + std::exp(static_cast<float>(-std::max(log_odds, -20.0))));
    counts.at(static_cast<int>(steps), 0) += 1;
    counts.at(static_cast<int>(steps), 1) += probabilities[index];
  });
  counts.at(0, 0) += static_cast<double>(skipped_count);
  return counts;
}

// Logistic regression by Newton's method. A weak prior keeps it finite where the classes separate.
void fit_coefficients(NeighborCounts counts, IsingPrior& prior) {
  counts.col(0) += 1.0 / kBinCount;
  counts.col(1) += 0.5 / kBinCount;
  const arma::mat design = arma::join_rows(arma::ones(kBinCount), arma::linspace(0, 8, kBinCount));
  arma::vec means = (counts.col(1) + 0.5) / (counts.col(0) + 1);
  arma::vec links = arma::log(means / (1 - means));
  for (int step = 0; step < kNewtonStepCount; ++step) {
    const arma::vec weights = counts.col(0) % means % (1 - means);
    const arma::vec coefficients = compute_product(
        invert_matrix(compute_cross_product(design, design.each_col() % weights)),
        compute_cross_product(design, weights % links + counts.col(1) - counts.col(0) % means));
    links = arma::clamp(compute_product(design, coefficients), -25, 25);
    means = 1 / (1 + arma::exp(-links));
    prior.field = coefficients[0];
    prior.coupling = coefficients[1];
  }
}

// The evidence's weight is the inverse design effect of the inliers' residuals.
IsingPrior estimate_prior(const PixelScorer& scorer, Index frame_count, Index pixel_count,
                          double outlier_odds) {
  const Index count = std::min(frame_count, divide_ceil(kEstimationPixelCount, pixel_count));
  const double work = kPixelCost * static_cast<double>(count * pixel_count);
  std::vector<Frame> frames(count);
  arma::mat products(2, count, arma::fill::zeros);
  parallel_for(count, work, [&](Index index) {
    arma::fmat residuals;
    frames[index] = scorer.score_frame((2 * index + 1) * frame_count / (2 * count), &residuals);
    std::array<double, 2> sums{};
    visit_neighborhoods(residuals, [&](Index pixel, float sum) {
      sums[0] += residuals[pixel] * residuals[pixel];
      sums[1] += residuals[pixel] * sum;
    });
    products.col(index) = arma::vec{sums[0], sums[1]};
  });
  const arma::vec totals = arma::sum(products, 1);
  const double evidence_weight = 1 / (1 + std::max(totals[1], 0.0) / (totals[0] + 1));
  IsingPrior prior{std::log(outlier_odds)};
  std::vector<NeighborCounts> counts(count);
  for (int sweep = 0; sweep < kEstimationSweepCount; ++sweep) {
    parallel_for(count, work,
                 [&](Index index) { counts[index] = update_probabilities(frames[index], prior); });
    for (Index index = 1; index < count; ++index) counts.front() += counts[index];
    fit_coefficients(counts.front(), prior);
    prior.evidence_weight = evidence_weight;
  }
  return prior;
}

}  // namespace

void flag_foreground(const DenseCells& frames, const FrameShape& shape,
                     const StoredMixture& mixture, int missing_flag, int* flags) {
  const PixelScorer scorer(frames, shape, mixture);
  const Index frame_count = frames.dimensions()[1];
  const IsingPrior prior = estimate_prior(scorer, frame_count, shape.height * shape.width,
                                          mixture.parameters.outlier_odds);
  parallel_for(frame_count, kPixelCost * frames.size(), [&](Index index) {
    Frame frame = scorer.score_frame(index, nullptr);
    for (int sweep = 0; sweep < kClassificationSweepCount; ++sweep)
      update_probabilities(frame, prior);
    arma::vec buffer;
    for (Index column = 0; column < shape.width * shape.channel_count; ++column) {
      const double* values = scorer.read_column(index, column * shape.height, buffer);
      const float* probabilities = frame.probabilities.colptr(column % shape.width + 1) + 1;
      int* target = flags + index * frames.dimensions()[0] + column * shape.height;
      for (Index row = 0; row < shape.height; ++row) {
        target[row] = std::isnan(values[row])
                          ? missing_flag
                          : static_cast<int>(probabilities[row] > kFlagProbability);
      }
    }
  });
}

}  // namespace rankfold::rpmtf

#ifndef RANKFOLD_SUPPORT_RANDOM_H
#define RANKFOLD_SUPPORT_RANDOM_H

#include <cstdint>
#include <random>

#include "support/armadillo.h"

namespace rankfold {

// Seeded from R's generator. The distributions of <random> differ by platform, so they are not
// used.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  // Uniform draws on [-1, 1).
  arma::mat draw_uniform(Index rows, Index columns) {
    arma::mat draws(rows, columns, arma::fill::none);
    for (double& draw : draws) draw = static_cast<double>(engine_() >> 11) * 0x1p-52 - 1;
    return draws;
  }

 private:
  std::mt19937_64 engine_;
};

// The seed of substream `index`. It has 31 bits, so it fits in an R integer.
inline std::uint32_t derive_seed(std::uint32_t seed, std::uint32_t index) {
  std::seed_seq sequence{seed, index};
  std::uint32_t derived = 0;
  sequence.generate(&derived, &derived + 1);
  return derived >> 1;
}

}  // namespace rankfold

#endif

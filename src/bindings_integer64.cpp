// bit64's integers, which R stores in the bit patterns of doubles.

#include <cstdint>
#include <cstring>
#include <limits>

#include "bindings.h"

using namespace rankfold;

namespace {

constexpr std::int64_t kMissing = std::numeric_limits<std::int64_t>::min();

std::vector<std::int64_t> as_integers(SexpView values) {
  std::vector<std::int64_t> integers(values.size());
  if (!integers.empty()) {
    std::memcpy(integers.data(), values.doubles(), integers.size() * sizeof(double));
  }
  return integers;
}

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP core_integer64_as_double(SexpView values) {
  const std::vector<std::int64_t> integers = as_integers(values);
  const ProtectedSexp numbers = ProtectedSexp::allocate_vector(REALSXP, integers.size());
  std::transform(integers.begin(), integers.end(), REAL(numbers), [](std::int64_t integer) {
    return integer == kMissing ? NA_REAL : static_cast<double>(integer);
  });
  return numbers;
}

// [[Rcpp::export(rng = false)]]
SEXP core_integer64_as_character(SexpView values) {
  std::vector<std::string> digits;
  for (const std::int64_t integer : as_integers(values)) digits.push_back(std::to_string(integer));
  return ProtectedSexp(digits);
}

#include "tensor/connected_components.h"

#include <numeric>

namespace rankfold {

std::vector<Index> find_connected_components(Panel<const int> positions,
                                             const Dimensions& dimensions) {
  std::vector<Index> parents(dimensions[0] + dimensions[1]);
  std::iota(parents.begin(), parents.end(), 0);
  const auto find_root = [&](Index level) {
    while (parents[level] != level) level = parents[level] = parents[parents[level]];
    return level;
  };
  for (Index cell = 0; cell < positions.rows; ++cell) {
    const Index first = find_root(positions.column(0)[cell] - 1);
    parents[find_root(dimensions[0] + positions.column(1)[cell] - 1)] = first;
  }
  for (Index level = 0; level < parents.size(); ++level) parents[level] = find_root(level);
  return parents;
}

}  // namespace rankfold

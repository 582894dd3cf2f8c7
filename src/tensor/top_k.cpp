#include "tensor/top_k.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "support/threads.h"

namespace rankfold {

void find_top_k_in_rows(Input values, Panel<int> out) {
  using Entry =
      std::pair<double, int>;  // the negated value, so that the smallest is the heap's top
  constexpr Index kRows = 64;
  const double work = 8 * static_cast<double>(values.rows * values.columns);
  parallel_ranges(values.rows, kRows, work, [&](Index first, Index count) {
    std::vector<std::vector<Entry>> heaps(count, std::vector<Entry>(out.rows, {HUGE_VAL, 0}));
    for (Index column = 0; column < values.columns; ++column) {
      for (Index row = 0; row < count; ++row) {
        const double value = -values.column(column)[first + row];
        std::vector<Entry>& heap = heaps[row];
        if (value < heap.front().first) {
          std::pop_heap(heap.begin(), heap.end());
          heap.back() = {value, static_cast<int>(column + 1)};
          std::push_heap(heap.begin(), heap.end());
        }
      }
    }
    for (Index row = 0; row < count; ++row) {
      std::sort_heap(heaps[row].begin(), heaps[row].end());
      std::transform(heaps[row].begin(), heaps[row].end(), out.column(first + row),
                     [](const Entry& entry) { return entry.second; });
    }
  });
}

}  // namespace rankfold

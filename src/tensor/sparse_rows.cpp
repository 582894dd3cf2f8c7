#include "tensor/sparse_rows.h"

#include <algorithm>

#include "support/threads.h"

namespace rankfold {

// Every task gets the same number of cells, however skewed the row lengths are. A row that begins
// in an earlier task is accumulated in `boundary_sums`, and added at the end.
arma::mat sum_rows(const SparseCells::Sorted& cells, StripLayout layout, Index right_side_count,
                   Index width, Index cell_cost, const std::function<void(Strip&)>& fill) {
  const std::vector<Index>& starts = cells.row_starts;
  const Index count = starts.back();
  const Index task_count = layout.count_tasks(cells);
  const auto find_row = [&](Index cell) {
    return Index(std::upper_bound(starts.begin(), starts.end(), cell) - starts.begin() - 1);
  };
  arma::mat out(starts.size() - 1, width, arma::fill::zeros);
  arma::mat boundary_sums(task_count, width, arma::fill::zeros);
  if (count == 0) return out;
  parallel_for(task_count, static_cast<double>(count * cell_cost), [&](Index task) {
    const Index begin = count * task / task_count;
    const Index end = count * (task + 1) / task_count;
    Strip strip;
    strip.task = task;
    for (Index next = begin; next < end; next = strip.bounds[strip.rows]) {
      strip.first_row = find_row(next);
      strip.rows = std::min(layout.height, find_row(end - 1) + 1 - strip.first_row);
      strip.bounds.resize(strip.rows + 1);
      for (Index row = 0; row <= strip.rows; ++row) {
        strip.bounds[row] = std::clamp(starts[strip.first_row + row], begin, end);
      }
      strip.right_sides.zeros(pad_to_cache_lines<float>(right_side_count), strip.rows);
      strip.grams.zeros(pad_to_cache_lines<float>(width - right_side_count), strip.rows);
      fill(strip);
      const Index shared = starts[strip.first_row] < begin ? 1 : 0;
      for (Index column = 0; column < width; ++column) {
        const arma::mat& sums = column < right_side_count ? strip.right_sides : strip.grams;
        const Index entry = column < right_side_count ? column : column - right_side_count;
        if (shared == 1) boundary_sums.at(task, column) = sums.at(entry, 0);
        for (Index row = shared; row < strip.rows; ++row) {
          out.at(strip.first_row + row, column) = sums.at(entry, row);
        }
      }
    }
  });
  for (Index task = 1; task < task_count; ++task)
    out.row(find_row(count * task / task_count)) += boundary_sums.row(task);
  return out;
}

}  // namespace rankfold

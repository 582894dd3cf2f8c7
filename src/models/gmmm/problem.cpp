#include "models/gmmm/problem.h"

#include <map>

namespace rankfold::gmmm {

Problem::Problem(std::vector<Block> input_blocks, std::vector<Mode> input_modes)
    : blocks(std::move(input_blocks)), modes(std::move(input_modes)) {
  for (Index block = 0; block < blocks.size(); ++block) {
    for (Index position = 0; position < blocks[block].order(); ++position)
      modes[blocks[block].modes[position]].block_dimensions.push_back({block, position});
  }
  for (Mode& mode : modes) {
    arma::umat present(mode.block_dimensions.size(), mode.size, arma::fill::zeros);
    for (Index index = 0; index < mode.block_dimensions.size(); ++index) {
      const BlockDimension& dimension = mode.block_dimensions[index];
      present(arma::uvec{index}, blocks[dimension.block].rows[dimension.position]).ones();
    }
    mode.groups = group_equal_columns(present);
  }
}

std::vector<arma::uvec> group_equal_columns(const arma::umat& pattern) {
  std::map<std::vector<Index>, std::vector<Index>> columns;
  for (Index column = 0; column < pattern.n_cols; ++column) {
    columns[{pattern.begin_col(column), pattern.end_col(column)}].push_back(column);
  }
  std::vector<arma::uvec> groups;
  groups.reserve(columns.size());
  for (const auto& [values, group] : columns) groups.emplace_back(group);
  return groups;
}

}  // namespace rankfold::gmmm

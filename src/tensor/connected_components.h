#ifndef RANKFOLD_TENSOR_CONNECTED_COMPONENTS_H
#define RANKFOLD_TENSOR_CONNECTED_COMPONENTS_H

#include <vector>

#include "tensor/kruskal.h"

namespace rankfold {

// Connected components, by union-find, of the bipartite graph whose vertices are the levels of two
// modes and whose edges are the cells. Returns each vertex's representative, the first mode's
// levels first. `positions` is 1-based, with one column per mode.
std::vector<Index> find_connected_components(Panel<const int> positions,
                                             const Dimensions& dimensions);

}  // namespace rankfold

#endif

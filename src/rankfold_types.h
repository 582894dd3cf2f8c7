// RcppExports.cpp includes this first, and so gets the same Armadillo configuration as other files.
#include "bindings_objects.h"

using rankfold::SexpView;

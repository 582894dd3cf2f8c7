#ifndef RANKFOLD_SUPPORT_THREADS_H
#define RANKFOLD_SUPPORT_THREADS_H

#include <functional>
#include <memory>

#include "support/index.h"

namespace rankfold {

// A scoped thread pool for `parallel_for`. Threads start lazily and are joined by the destructor,
// so small calls have no overhead and a forked process inherits no stale workers.
class ThreadTeam {
 public:
  explicit ThreadTeam(Index thread_count);
  ~ThreadTeam();
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;

  class Workers;

 private:
  std::unique_ptr<Workers> workers_;
  Workers* previous_;
};

// Runs task(0) ... task(count - 1), on the current team if `work`, in multiply-adds, is large
// enough. Nested calls run serially. The first exception cancels the remaining tasks and is
// rethrown.
void parallel_for(Index count, double work, const std::function<void(Index)>& task);

// Runs task(first, count) over consecutive ranges of `size` items that cover `total`.
void parallel_ranges(Index total, Index size, double work,
                     const std::function<void(Index, Index)>& task);

}  // namespace rankfold

#endif
